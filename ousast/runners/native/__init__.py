"""The runner for C and C++. Start at `runner`.

`build` compiles the tree with sanitizers, `drivers` generates fuzz drivers for its library, and `added` checks the
drivers that agents write. `execution` runs inputs, `diagnosis` turns a sanitizer's report into a crash, and `fuzzer`
drives libFuzzer.
"""
