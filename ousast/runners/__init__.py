"""Builds and runs the target. A runner is the only code that knows how its language runs.

`runner` has the protocol and `fuzzer` its fuzzing half. `registry` lists the runners and says which a tree gets.
`native` is the runner for C and C++. The others share `testcases`, and each has a folder or a file of its own.
"""
