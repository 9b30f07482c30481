"""The commands. Each parses its arguments, calls the package that does the work, and prints the result.

Start at `main.py`, whose table names the function of every command. That function's signature and docstring are the
command's declaration: `parsing.py` reads a command line by it, and `usage.py` writes the help from it.

A command imports only its own module. `probe`, `tools`, `state` and `guard` are called in loops, so they are kept
apart, and import late whatever they seldom need.
"""
