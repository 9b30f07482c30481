"""Checks a patch for a finding on a copy of the tree, and has a model write one."""
