"""Builds a C or C++ tree into instrumented binaries. Start with `builder`.

`systems` lists the tree's build systems, and `library` tries each. `capture` records their compiler calls, and `loose`
guesses flags for the sources that they skip. `compiler` and `linker` then build with sanitizers. `manifest` describes a
finished build, and `cache` reuses it.
"""
