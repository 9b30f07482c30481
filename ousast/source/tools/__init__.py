"""The views of a tree that agents get, and that `peek` and `search` print.

`reading` shows lines, `searching` finds them, and `overview` summarises the index.
"""
