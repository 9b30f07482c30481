"""Runs as graphs of Tasks, and the attribution of what they spent."""
