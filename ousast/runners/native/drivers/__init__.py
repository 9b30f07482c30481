"""Generates fuzz drivers from a library's public headers, by fixed rules and with no model. Start with `generator`.

`headers` finds the public headers, and `declarations` parses them into the types of `api`. `catalog` classifies the
functions with help from `naming` (their names), `usage` (how the tree calls them) and `roles` (their parameters).
`plans` decides each driver's calls. `calls`, `objects` and `values` write the C code, which `script` holds.
"""
