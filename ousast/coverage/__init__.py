"""Says how much of the product's code ran, and why the rest did not.

Start at `product`, which decides what code counts. `native` measures C and C++, and `figures` adds up all languages.
`obstacles` words what is missing, and `native_survey` finds it for one build, down to where each harness is stuck.
"""
