"""Writes what a person reads.

While an audit runs, `progress` shows a status line and `recorder` writes a `journal`, both from the audit's `state`.
`summary` is printed at the end. `findings` lists the results and `detail` shows one. `page`, `sarif` and `markdown` are
the formats of `ousast report`. `cost` and `table` show the spend.
"""
