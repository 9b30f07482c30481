"""Proves leads in Python and JavaScript by running them: first for free, and later as a tool of the hunts.

Start at `prover`. `entry_points` plans and runs the search with markers, and `explaining` says why a lead never ran.
"""
