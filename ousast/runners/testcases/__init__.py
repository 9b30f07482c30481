"""What the runners of all languages but C and C++ share. There, a testcase is a small program that uses the tree.

`language` is the base class that each language fills in, and `runner` makes a Runner of it. `staging` builds the
tree, `execution` runs a testcase, `classifier` judges its failure, and `checking` makes sure that it was not forged.
"""
