"""Learns which leads a model should review first, from code that is known to be flawed or safe.

`collecting.py` gathers such examples into `store.py`. `compiling.py` chooses a "program", which is a prompt made of an
instruction and some solved examples. `evaluating.py` measures that prompt on other repositories, and an audit uses it
through `scoring.py`. Start at `runs.py`, which drives `ousast learn compile`, `evaluate` and `compare`.
"""
