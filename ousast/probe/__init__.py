"""Builds, drivers, fuzzing, coverage and crash reports."""
