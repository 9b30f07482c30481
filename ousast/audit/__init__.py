"""The Runs that users start."""
