"""Writes what a person reads.

While an audit runs, `progress` shows its `state` and `recorder` keeps a `journal` of it. `summary` ends it.
`findings` lists the results and `detail` shows one. `page`, `sarif` and `markdown` are the formats of `ousast report`.
`cost` and `table` show the spend.
"""
