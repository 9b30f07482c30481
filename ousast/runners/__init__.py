"""Builds and runs the target."""
