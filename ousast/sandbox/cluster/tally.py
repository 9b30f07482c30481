"""What a cluster did for one audit."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    jobs: Counter[str] = field(default_factory=Counter)
    """How many each worker finished, by its address."""
    lost: int = 0
    bytes_sent: int = 0

    def __str__(self) -> str:
        work = f"workers {len(self.jobs)}, jobs {self.jobs.total():,}, lost and run again {self.lost}"
        return f"{work}, inputs sent {self.bytes_sent / 1e6:,.1f} MB"
