"""Facts about C and C++, read without a build.

A file passes through `masking` (comments and directives are blanked), `outline` (it is cut into definitions) and
`parsing` (each body is parsed alone). `reader` stores the results and answers queries, so start there.
"""
