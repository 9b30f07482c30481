"""Checks a patch for a finding on a copy of the tree, and has a model write a patch.

A gate is one check that a patch must pass. `gates.py` runs those that need no model, and the larger ones have a
`gate_*.py` each. `writer.py` has a model write patches, and `conversations.py` has the models' prompts and tools.
"""
