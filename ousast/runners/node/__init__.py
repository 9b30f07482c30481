"""The runner for Node: its language, and its oracle."""
