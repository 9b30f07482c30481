"""Checks a patch for a finding on a copy of the tree, and has a model write a patch.

`gates.py` puts a patch through the free gates, the larger of which have a `gate_*.py` each. `writer.py` is the Run in
which a model writes patches, and `conversations.py` has what the models are told and which tools they get.
"""
