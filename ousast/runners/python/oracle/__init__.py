"""Detects injections from inside a Python testcase's process, by watching dangerous calls for a marker word.

This package is copied into sandbox jobs and findings' folders, so it must run on Python 3.8 and import nothing of
ousast. To start quickly, it loads the code that judges a call only once a call holds the marker.
"""

MARKER = "ousastmarker"
