"""Audits source code that you own under a hard budget."""
