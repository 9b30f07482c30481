"""Builds and runs the target. A runner is the only code that knows how its language runs.

`runner` defines what every runner must do, and `fuzzer` what every fuzzer must do. `registry` lists the runners and
picks those that fit a source tree. `native` is the runner for C and C++. Each other language has a folder or a file of
its own, and shares the code in `testcases`.
"""
