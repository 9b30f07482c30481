"""Runs everything untrusted as a job, with limits and without a network.

Start with `job`, which says what a job is, and `local`, which runs jobs on this machine under `bubblewrap` and the
`watchdog`. `cluster` runs the same jobs on Dask workers. `toolchain` finds the programs that jobs need.
"""
