"""Says how much of the product's code ran, and why the rest did not.

Start at `product`, which decides what code counts. `native` measures C and C++, and `figures` adds up all languages.
`obstacles` writes the sentences that say why code did not run. `native_survey` finds those reasons for one C or C++
build, down to the line at which each harness is stuck.
"""
