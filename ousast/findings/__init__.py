"""Runs inputs, and turns what they show into findings.

An input comes in through `probes`. `confirm` runs its crash again, `minimise` shrinks the input, and `filing` stores
it in `crashes` with a `bundle`. To read what was found, start at `results`, which gives the stored `crashes` and
`leads` as one type, `Finding`, and applies the user's `decisions`.
"""
