"""Finds the definitions and calls in C and C++ code, without building it.

Start at `reader`, which stores the results and answers queries. To parse a file, `masking` blanks its comments and
directives, `outline` cuts it into definitions, and `parsing` parses the body of each one alone.
"""
