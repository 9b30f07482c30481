"""Counts tokens, and learns how each model counts them. This package uses no network, disk or clock.

Start at `meter`. It takes a prompt's count by one fixed tokenizer (`base`), and converts it to a model's own count with
a fitted formula (`calibration`). `usage` reads the counts that providers report, and `cache` predicts what their prompt
caches will do.
"""
