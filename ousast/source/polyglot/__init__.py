"""Facts about every language but C and C++, from one engine and a TOML file of rules for each language.

Start at `reader`, which stores the facts and answers queries. `extraction` parses one file, with `syntax`, `flow` and
`values`. `program` resolves calls across files.
"""
