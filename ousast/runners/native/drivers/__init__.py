"""Fuzz drivers written by rule from the public headers."""
