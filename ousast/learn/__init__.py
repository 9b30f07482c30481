"""Learns from ground truth which leads deserve a model's review first.

`collecting.py` gathers labelled examples into `store.py`. `compiling.py` chooses a program, which is an instruction
with demonstrations, and `evaluating.py` measures that program on other repositories. An audit uses it through
`scoring.py`. Start at `runs.py`, which drives `ousast learn compile`, `evaluate` and `compare`.
"""
