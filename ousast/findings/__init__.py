"""Runs inputs, and turns what they show into findings.

An input comes in through `probes`. `confirm` runs its crash again, `minimise` shrinks the input, and `filing` stores
it in `crashes` with a `bundle`. `results` joins the crashes, the `leads` and the user's `decisions` for every report.
"""
