"""Holds the code shared by the runners of all languages but C and C++. Their testcases are small programs.

`language` has the base class that each language fills in, and `runner` makes a Runner of it. `staging` builds the tree,
`execution` runs a testcase, and `classifier` judges its failure. `checking` makes sure that the testcase did not fake
the failure.
"""
