"""Recursive least squares with forgetting, for a handful of weights."""

from collections.abc import Sequence
from math import sqrt
from operator import mul
from typing import NamedTuple

Vector = Sequence[float]

_MEMORY = 0.97
"""What is left of older evidence after each reply."""


class Weight(NamedTuple):
    """What is believed about one weight at the start, and the range that it never leaves."""

    mean: float
    own_doubt: float
    shared_doubt: float
    """The weights of one fit tend to be wrong together, each by this much."""
    lowest: float
    highest: float

    @property
    def variance(self) -> float:
        return self.own_doubt**2 + self.shared_doubt**2


class Fit(NamedTuple):
    weights: Vector
    covariance: Sequence[Vector]

    @classmethod
    def start(cls, prior: Sequence[Weight]) -> "Fit":
        covariance = [
            [
                one.variance if row == column else one.shared_doubt * other.shared_doubt
                for column, other in enumerate(prior)
            ]
            for row, one in enumerate(prior)
        ]
        return cls([weight.mean for weight in prior], covariance)

    def predict(self, features: Vector) -> float:
        return _dot(self.weights, features)

    def variance(self, features: Vector) -> float:
        """How unsure the prediction is, apart from any noise in the reports."""
        return _dot([_dot(row, features) for row in self.covariance], features)

    def observe(self, features: Vector, value: float, noise: float, prior: Sequence[Weight]) -> "Fit":
        """`noise` is the variance of this one measurement."""
        pull = [_dot(row, features) for row in self.covariance]
        spread = noise + _dot(pull, features)
        step = (value - self.predict(features)) / spread
        weights = [weight + step * share for weight, share in zip(self.weights, pull, strict=True)]
        covariance = [
            [cell - one * other / spread for cell, other in zip(row, pull, strict=True)]
            for row, one in zip(self.covariance, pull, strict=True)
        ]
        return Fit(_within_range(weights, covariance, prior), covariance)

    def faded(self, prior: Sequence[Weight]) -> "Fit":
        """Doubt stops growing at the prior's, or a weight that no prompt exercises would wind up without end."""
        scales = [
            sqrt(min(1 / _MEMORY, weight.variance / self.covariance[place][place]))
            for place, weight in enumerate(prior)
        ]
        covariance = [
            [cell * (one * other) for cell, other in zip(row, scales, strict=True)]
            for row, one in zip(self.covariance, scales, strict=True)
        ]
        return Fit(self.weights, covariance)

    def loosened(self, prior: Sequence[Weight], scale: float) -> "Fit":
        """As unsure as at the start, around `scale` times the present weights."""
        weights = [_clamp(scale * weight, limits) for weight, limits in zip(self.weights, prior, strict=True)]
        return Fit(weights, Fit.start(prior).covariance)


def _within_range(weights: Vector, covariance: Sequence[Vector], prior: Sequence[Weight]) -> Vector:
    """A weight that is pulled back hands its excess to those that can explain the same reports."""
    for place, (row, limits) in enumerate(zip(covariance, prior, strict=True)):
        if excess := weights[place] - _clamp(weights[place], limits):
            weights = [weight - excess * cell / row[place] for weight, cell in zip(weights, row, strict=True)]
    return list(map(_clamp, weights, prior))


def _clamp(value: float, limits: Weight) -> float:
    return min(max(value, limits.lowest), limits.highest)


def _dot(first: Vector, second: Vector) -> float:
    total: float = sum(map(mul, first, second))
    return total
