"""Works out how many runs it takes to see a fault that shows only sometimes."""

import math
from typing import NamedTuple

CONFIRMING_RUNS = 5
SAMPLED_RUNS = 64
"""How many runs to spend looking for a rare fault. One that shows in 1 run of 8 is then missed once in 5000 times."""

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
    """Return how many runs to allow for reproducing a fault that showed at this rate.

    The number is enough even if the true rate is only a third of the measured one, up to a fixed cap.
    """
    if not rate:
        return 1
    return min(math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log(1 - rate.share / 3)), _MOST_TRIES)
