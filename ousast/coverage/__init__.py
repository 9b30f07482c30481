"""Says how much of the product's code ran, and why the rest did not.

Start at `product`, which decides what code counts. `native` measures C and C++, and `figures` adds up all languages.
`obstacles` and `stuck` explain what is missing, and `native_survey` gathers all of this for one build.
"""
