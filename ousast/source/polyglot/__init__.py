"""Finds the definitions, calls and data flow in every language but C and C++. Each has a TOML file of rules.

Start at `reader`, which stores the results and answers queries. `extraction` parses one file, with `syntax`, `flow` and
`values`. `program` resolves calls across files.
"""
