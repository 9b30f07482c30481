"""Compares two versions of the code.

`changes` finds what `--since` audits. `catalog` follows a definition through renames and moves, and `clauses` says
whether its checks have changed.
"""
