"""Reads the git repository of an audited tree.

`git` runs git as a sandbox job, and `history` uses it for past fixes and patches. `ignoring` decides which files git
ignores, without running git.
"""
