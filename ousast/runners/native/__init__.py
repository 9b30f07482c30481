"""The runner for C and C++. Start at `runner`.

`build` compiles the tree with sanitizers, `drivers` generates harnesses for its library, and `added` checks those
that agents write. `execution` runs inputs, `diagnosis` turns a report into a crash, and `fuzzer` drives libFuzzer.
"""
