"""Every piece of work is a Run of Tasks, so that resuming, budgets and `plane status` are the same everywhere.

Start at `run.py`, which opens or resumes a Run, and `task.py`, which runs its graph of Tasks. `attribution.py` says
what the Runs have spent. `agents/model_run.py` is the short way for a command that only calls a model.
"""
