"""Measures how well a model's scores predict which code is flawed, and how much of the result may be chance."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

FEWEST_REPOSITORIES = 8
FEWEST_OF_EACH_LABEL = 10

_RESAMPLES = 1000
_TAIL = 0.025
_BINS = 5

Scored = tuple[float, bool]
"""The model's score for a piece of code, and whether that code is in fact flawed."""
Measure = Callable[[Sequence[Scored]], float | None]


class Interval(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


class Bin(NamedTuple):
    candidates: int
    mean_score: float
    flawed_share: float


def auc(scored: Sequence[Scored]) -> float | None:
    """Return the chance that a flawed example scores higher than a safe one. A tie counts half."""
    flawed, safe = (Counter(score for score, label in scored if label is wanted) for wanted in (True, False))
    wins = sum(flawed[a] * safe[b] * (1 if a > b else 0.5) for a in flawed for b in safe if a >= b)
    return wins / (flawed.total() * safe.total()) if flawed and safe else None


def precision(scored: Sequence[Scored]) -> float | None:
    return _mean([flawed for score, flawed in scored if score > 0.5])


def recall(scored: Sequence[Scored]) -> float | None:
    return _mean([score > 0.5 for score, flawed in scored if flawed])


def brier(scored: Sequence[Scored]) -> float | None:
    return _mean([(score - flawed) ** 2 for score, flawed in scored])


MEASURES: Mapping[str, Measure] = {measure.__name__: measure for measure in (auc, precision, recall, brier)}


def calibration(scored: Sequence[Scored]) -> list[Bin]:
    """Group the examples by score, and return each group's size, its mean score and the share of it that is flawed."""
    bins: dict[int, list[Scored]] = {}
    for score, flawed in sorted(scored):
        bins.setdefault(round(score * _BINS), []).append((score, flawed))
    return [Bin(len(rows), *map(fmean, zip(*rows, strict=True))) for rows in bins.values()]


class Bootstrap:
    """Estimates confidence intervals by resampling the examples.

    Every measure and every prompt gets the same resamples, so two prompts are always compared on the same examples.
    """

    def __init__(self, repositories: Sequence[str], labels: Sequence[bool]) -> None:
        self._all = range(len(labels))
        self.unit: str | None = None
        """What is resampled, `repository` or `candidate`. It is None if there is too little data for intervals."""
        self._resamples: list[list[int]] = []
        if min(labels.count(True), labels.count(False)) < FEWEST_OF_EACH_LABEL:
            return
        groups = [[at for at in self._all if repositories[at] == name] for name in sorted(set(repositories))]
        self.unit = "repository" if len(groups) >= FEWEST_REPOSITORIES else "candidate"
        groups = groups if self.unit == "repository" else [[at] for at in self._all]
        draw = random.Random(0)
        self._resamples = [list(chain(*draw.choices(groups, k=len(groups)))) for _ in range(_RESAMPLES)]

    def estimate(
        self, measure: Measure, scored: Sequence[Scored], baseline: Sequence[Scored] | None = None
    ) -> Interval:
        """Return the measure with its 95% interval, or its difference from the baseline if a baseline is given."""

        def on(sample: Sequence[int]) -> float | None:
            value = measure([scored[at] for at in sample])
            base = 0.0 if baseline is None else measure([baseline[at] for at in sample])
            return None if value is None or base is None else round(value - base, 6)

        values = sorted(value for value in map(on, self._resamples) if value is not None)
        tail = int(_TAIL * len(values))
        return Interval(on(self._all), values[tail], values[-1 - tail]) if values else Interval(on(self._all))


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
