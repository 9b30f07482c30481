"""Runs jobs on Dask workers, which share no disk with the coordinator: the machine that runs the audit.

Start with `remote`, the sandbox that sends the jobs. `pool` tracks the workers, `connection` talks to them, and
`transfer` sends a job's files. `worker` is the code that runs over there, where `interpreters` finds Python or Node.
"""
