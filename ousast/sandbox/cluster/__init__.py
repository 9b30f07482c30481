"""Jobs on Dask workers that share no disk with us.

`remote` is the sandbox that sends them, `pool` knows the workers, `member` talks to one, and `worker` runs over there.
"""
