"""Fits the formulas that convert ousast's own token count to a model's count.

The method is recursive least squares, in which older measurements count for less and less.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import sqrt
from operator import mul
from typing import NamedTuple

from ousast.meter.base import FRAMING, Count
from ousast.meter.families import TokenizerFamily

Vector = Sequence[float]

_MEMORY = 0.97
"""After each model reply, all earlier measurements keep this share of their influence on the fit."""


class Weight(NamedTuple):
    """A Weight is the first guess at one coefficient of a formula, with its uncertainty and its allowed range."""

    mean: float
    own_doubt: float
    shared_doubt: float
    """The standard deviation of an error in `mean` that is common to several of the formula's weights."""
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
        """Return the variance of the prediction that comes from uncertain weights.

        Noise in measurements is not included.
        """
        return _dot([_dot(row, features) for row in self.covariance], features)

    def observe(self, features: Vector, value: float, noise: float, prior: Sequence[Weight]) -> "Fit":
        """Return the fit after one more measurement, whose variance is `noise`."""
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
        """Return a fit whose weights are a little less certain, so that new measurements count for more than old ones.

        No variance grows past its starting value. Otherwise that of an unused weight would grow for ever.
        """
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
        """Return a fit whose weights are multiplied by `scale`, and are as uncertain as before any measurement."""
        weights = [_clamp(scale * weight, limits) for weight, limits in zip(self.weights, prior, strict=True)]
        return Fit(weights, Fit.start(prior).covariance)


def _within_range(weights: Vector, covariance: Sequence[Vector], prior: Sequence[Weight]) -> Vector:
    """Clamp each weight to its allowed range. What is cut off is made up by the weights that are correlated with it."""
    for place, (row, limits) in enumerate(zip(covariance, prior, strict=True)):
        if excess := weights[place] - _clamp(weights[place], limits):
            weights = [weight - excess * cell / row[place] for weight, cell in zip(weights, row, strict=True)]
    return list(map(_clamp, weights, prior))


def _clamp(value: float, limits: Weight) -> float:
    return min(max(value, limits.lowest), limits.highest)


def _dot(first: Vector, second: Vector) -> float:
    total: float = sum(map(mul, first, second))
    return total


# The last two features say whether a measurement includes the fixed overhead, and whether it is of a cached part.
WHOLE, CACHED_PART, GROWTH = (1, 0), (1, 1), (0, 0)

_HIDDEN_TEXT = Weight(0, 600, 0, -100, 20_000)
_NOT_IN_CACHED_PART = Weight(0, 60, 0, -2_000, 200)
_LOWEST_RATIO, _HIGHEST_RATIO = 0.4, 8.0


class Form(NamedTuple):
    """A form is a formula that converts ousast's own token count to a model's count.

    Its last two weights are the tokens that a server adds to every prompt, and a correction for a cached part.
    """

    sizes: Callable[[Count], Vector]
    prior: Callable[[TokenizerFamily], Sequence[Weight]]

    def features(self, count: Count, extent: Vector) -> Vector:
        return (*self.sizes(count), *extent)


@cache
def _one_ratio(family: TokenizerFamily) -> Sequence[Weight]:
    return Weight(family.ratio, family.doubt, 0, _LOWEST_RATIO, _HIGHEST_RATIO), _HIDDEN_TEXT, _NOT_IN_CACHED_PART


@cache
def _ratio_by_class(family: TokenizerFamily) -> Sequence[Weight]:
    def text(own_doubt: float) -> Weight:
        return Weight(family.ratio, own_doubt * family.doubt, family.doubt, _LOWEST_RATIO, _HIGHEST_RATIO)

    prose, code, json, cjk = text(0.3), text(0.3), text(0.4), text(1.2)
    framing = Weight(1, 1, 0, 0, 30)
    digits = Weight(0, 0.5, 0, -0.5, 3)
    padding = Weight(0, 0.6 * family.doubt, 0, -0.3, 3)
    return prose, code, json, cjk, framing, digits, padding, _HIDDEN_TEXT, _NOT_IN_CACHED_PART


def _classes(count: Count) -> Vector:
    return count.prose, count.code, count.json, count.cjk, FRAMING * count.messages, count.digits, count.padding


ONE_RATIO = Form(lambda count: (count.total,), _one_ratio)
BY_CLASS = Form(_classes, _ratio_by_class)
FORMS = (ONE_RATIO, BY_CLASS)
