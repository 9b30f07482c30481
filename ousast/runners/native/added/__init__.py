"""Drivers that an agent or a user adds to a target, and the checks that they must pass."""
