"""Shows source code to agents, and to users of the `peek` and `search` commands.

`reading` shows lines, `searching` finds them, and `overview` lists callers and definitions.
"""
