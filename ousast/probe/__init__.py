"""Builds, drivers, fuzzing, coverage and crash reports.

Start at `prober`. It takes a `build`, made by the target's `recipe` with generated `drivers`, runs inputs through
`replay`, and has `diagnosis` name each crash. `fuzzer` and `schedule` grow the `corpus`, and `coverage` records what it
reaches. `runners` offers the same interface for the other languages.
"""
