"""Reads the audited tree: its files, the definitions and calls in its code, and where to look for bugs first.

Files are read through `access`, and questions about code go to `index`. The index uses `c` for C and C++, and
`polyglot` for the other languages. Both parse through `batches`, and keep their results through `store`.

`tools` shows code to agents, within the size limits in `caps`. `privacy` keeps secrets from models and jobs.
`repository` reads git's history, and `diffs` compares versions of the code. `ranking` and `leads` say where to look
first.
"""
