"""Compares two versions of the code.

`changes` finds the code that `--since` audits. `catalog` follows a definition through renames and moves, and `clauses`
says whether the conditions that a function tests have changed.
"""
