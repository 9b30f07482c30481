"""Counts what a cluster did for one audit. Reports import this module, so it must not need Dask."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    jobs: Counter[str] = field(default_factory=Counter)
    """The number of jobs that each worker finished, by the worker's address."""
    by_runner: Counter[str] = field(default_factory=Counter)
    """The number of jobs that workers finished for each runner, by the runner's name."""
    lost: int = 0
    """The number of times that a job failed on a worker and was run again."""
    bytes_sent: int = 0

    def __str__(self) -> str:
        work = f"workers {len(self.jobs)}, jobs {self.jobs.total():,}, lost and run again {self.lost}"
        return f"{work}, inputs sent {self.bytes_sent / 1e6:,.1f} MB"
