"""How much of the product's code ran, and why the rest did not.

`product` takes stock of the code, `native` measures C and C++, `figures` adds it all up, and `obstacles` and `stuck`
explain what is missing.
"""
