"""Probes inputs, and confirms, grades and stores what they find."""
