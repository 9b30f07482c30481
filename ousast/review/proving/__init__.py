"""Proves leads in Python and JavaScript by running them: first without a model, and then with models' testcases.

Start at `prover`. `entry_points` calls the code with markers, which are harmless words that show when input reaches a
dangerous call. `explaining` says why a lead's line never ran.
"""
