"""Reads the audited tree: its files, the facts about its code, and where to look first.

All content comes through `access`, and questions about code go to `index`. The index has two fact readers, `c` for C
and C++ and `polyglot` for the other languages, which share `store` and `batches`.

`tools` shows code to agents, within `caps`. `privacy` keeps secrets from models and jobs. `repository` asks git, and
`diffs` compares versions of the code. `ranking` and `leads` say where to look first.
"""
