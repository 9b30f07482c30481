"""Proof by execution for leads in Python and JavaScript: for free first, then as a tool of the hunts."""
