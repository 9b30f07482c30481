"""Works out how many runs it takes to see a fault that shows only sometimes."""

import math
from typing import NamedTuple

CONFIRMING_RUNS = 5
SAMPLED_RUNS = 64
"""A fault that shows in one run out of eight gets through this many runs unseen only once in 5000 times."""

_CHANCE_OF_A_MISS = 0.001
_MOST_TRIES = 1000


class Rate(NamedTuple):
    crashed: int
    runs: int

    @property
    def share(self) -> float:
        return self.crashed / self.runs

    def unless_steady(self) -> "Rate | None":
        return self if self.crashed < self.runs else None

    def __str__(self) -> str:
        return f"{self.crashed} of {self.runs}"


def tries_for(rate: Rate | None) -> int:
    """Return enough runs to see a fault again, even if its true rate is a third of the measured one."""
    if not rate:
        return 1
    return min(math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log(1 - rate.share / 3)), _MOST_TRIES)
