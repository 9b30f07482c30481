"""The harness against a bare prompt, scored from reproducers."""
