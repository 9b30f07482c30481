"""Counts tokens, and learns how each model counts them. This package uses no network, disk or clock.

Start at `meter`, which maps the `base` count of a prompt onto a model's own count through a `calibration`. `usage`
reads the counts that providers report, and `cache` predicts what their prompt caches will do.
"""
