"""Counting tokens, and learning how each model counts them. Pure: no network, disk or clock."""
