"""Generates fuzz drivers by rule from a library's public headers.

Start with `generator`. It finds the public `headers` and reads their `declarations` into an `api`. The `catalog` sorts
the functions by their `naming`, their `usage` in the tree and the `roles` of their parameters. `plans` lays out each
driver, and `calls`, `objects` and `values` write it into a `script`.
"""
