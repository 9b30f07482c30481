"""Builds a C or C++ tree into instrumented binaries.

Start with `builder`. It has `library` try the tree's build `systems`, whose compiler calls `capture` records, while
`loose` guesses flags for the other sources. `compiler` and `linker` then build with sanitizers. `manifest` describes a
finished build, and `cache` reuses it.
"""
