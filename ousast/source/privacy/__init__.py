"""Keeps a tree's secrets away from models, and from the jobs that models steer.

Start at `secrets`, which recognises and masks them. `snapshot` makes copies of a tree without them, and `withheld`
removes them from a build's output.
"""
