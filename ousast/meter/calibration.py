"""Holds what is known about how one model counts, and learns from each reply. Every value here is immutable.

Two formulas are fitted side by side. One has a single ratio, and learns quickly. The other has a ratio for each kind of
text, and takes over once it has enough replies and misses less. An estimate's upper bound allows for how far reports
stray from the fit (the `wander`), and for how little the fit knows about this kind of prompt.
"""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import NamedTuple

from ousast.meter.base import Count
from ousast.meter.cache import CacheRules, Mode
from ousast.meter.families import TokenizerFamily
from ousast.meter.fit import BY_CLASS, CACHED_PART, FORMS, WHOLE, Fit, Form, Vector

_LEAST_WANDER, MOST_WANDER = 0.02, 1.0

# Real text has heavier tails than a normal curve, on which 2.4 deviations would cover 99%.
_DEVIATIONS = 3.0
_FIRST_WANDER = 0.06
_FIRST_WANDER_REPLIES = 4
_WANDER_MEMORY = 30
_LEAST_NOISE_TOKENS = 4
_SHORT_PROMPT = 2_000
_CLASS_FIT_REPLIES = 10

_YOUNG_REPLIES = 5
_OUTLIER_DEVIATIONS, _OUTLIER_SHARE = 6, 0.25
_OUTLIER_REPEATS, _ALIKE = 3, 0.25
_HIGH_MISS, _HIGH_MISS_REPEATS = 0.04, 4


class CountEstimate(NamedTuple):
    midpoint: float
    deviation: float

    @property
    def margin(self) -> float:
        return _DEVIATIONS * self.deviation

    @property
    def upper(self) -> float:
        return self.midpoint + self.margin


class Learner(NamedTuple):
    """A learner is one formula with its fitted weights, and a measure of how far reports stray from the fit."""

    form: Form
    family: TokenizerFamily
    fit: Fit
    wander: float = _FIRST_WANDER
    """The root mean square of the fit's misses, as a share of the prompt."""

    def forecast(self, count: Count, extent: Vector) -> CountEstimate:
        features = self.form.features(count, extent)
        midpoint = self.fit.predict(features)
        return CountEstimate(midpoint, sqrt(self._noise(midpoint) + self.fit.variance(features)))

    def with_reply(self, count: Count, reported: int, replies: int) -> "Learner":
        expected = self.forecast(count, WHOLE)
        # The share of the miss that the fit's own uncertainty explains says nothing about how far reports stray.
        unexplained = self._noise(expected.midpoint) / expected.deviation**2
        squared = _miss(reported, expected.midpoint) ** 2 * unexplained
        weight = 1 / min(replies + 1 + _FIRST_WANDER_REPLIES, _WANDER_MEMORY)
        wander = min(sqrt(self.wander**2 + weight * (squared - self.wander**2)), MOST_WANDER)
        faded = self._replace(fit=self.fit.faded(self.form.prior(self.family)), wander=wander)
        return faded.with_measurement(count, WHOLE, reported)

    def with_measurement(self, count: Count, extent: Vector, tokens: float, blur: float = 0) -> "Learner":
        features = self.form.features(count, extent)
        noise = self._noise((tokens + self.fit.predict(features)) / 2) + blur**2
        return self._replace(fit=self.fit.observe(features, tokens, noise, self.form.prior(self.family)))

    def loosened(self, scale: float) -> "Learner":
        return self._replace(fit=self.fit.loosened(self.form.prior(self.family), scale))

    def _noise(self, tokens: float) -> float:
        """Return the variance of one report. A short prompt has less text over which its oddities average out."""
        size = max(tokens, 0)
        oddities = self.wander**2 * size * _SHORT_PROMPT
        return (max(self.wander, _LEAST_WANDER) * size) ** 2 + oddities + _LEAST_NOISE_TOKENS**2


class Calibration(NamedTuple):
    learners: tuple[Learner, ...]
    """There is one learner for each formula in FORMS."""
    replies: int = 0
    set_aside: tuple[float, ...] = ()
    """The latest outliers, each as the ratio of the report to its prediction."""
    high_misses: int = 0
    """The number of large misses in a row on one side. It is negative for reports below the prediction."""

    @classmethod
    def start(cls, family: TokenizerFamily) -> "Calibration":
        return cls(tuple(Learner(form, family, Fit.start(form.prior(family))) for form in FORMS))

    @property
    def leader(self) -> Learner:
        """Return the learner whose midpoint is used."""
        simple, detailed = self.learners
        return detailed if self.replies >= _CLASS_FIT_REPLIES and detailed.wander < simple.wander else simple

    def forecast(self, count: Count, extent: Vector = WHOLE) -> CountEstimate:
        leading = self.leader.forecast(count, extent)
        if self.leader.form is BY_CLASS:
            return leading
        # Only the fit by class knows when a prompt holds a kind of text that no reply has measured yet.
        upper = max(leading.upper, self.learners[-1].forecast(count, extent).upper)
        return CountEstimate(leading.midpoint, (upper - leading.midpoint) / _DEVIATIONS)

    def with_reply(self, count: Count, reported: int) -> "Calibration":
        """Learn from one report. An outlier is set aside, but several similar outliers in a row rescale the fits."""
        expected = self.forecast(count)
        if not self._is_outlier(reported, expected):
            return self._tracking(_miss(reported, expected.midpoint))._learning(count, reported)
        ratio = reported / max(expected.midpoint, 1)
        alike = (*(earlier for earlier in self.set_aside if abs(_miss(ratio, earlier)) < _ALIKE), ratio)
        if len(alike) < _OUTLIER_REPEATS:
            return self._replace(set_aside=alike)
        return self._loosened(ratio)._learning(count, reported)

    def with_cached_part(self, count: Count, tokens: float, blur: float) -> "Calibration":
        learners = (learner.with_measurement(count, CACHED_PART, tokens, blur) for learner in self.learners)
        return self._replace(learners=tuple(learners))

    def _is_outlier(self, reported: int, expected: CountEstimate) -> bool:
        if self.replies < _YOUNG_REPLIES:
            return reported > 2 * expected.upper
        tolerance = max(_OUTLIER_DEVIATIONS * expected.deviation, _OUTLIER_SHARE * expected.midpoint)
        return abs(reported - expected.midpoint) > tolerance

    def _tracking(self, miss: float) -> "Calibration":
        """Count large misses, and loosen the fit if they stay on one side, which means a new tokenizer."""
        if abs(miss) < max(_HIGH_MISS, self.leader.wander):
            return self._replace(high_misses=0)
        streak = max(self.high_misses, 0) + 1 if miss > 0 else min(self.high_misses, 0) - 1
        return self._loosened() if abs(streak) >= _HIGH_MISS_REPEATS else self._replace(high_misses=streak)

    def _loosened(self, scale: float = 1) -> "Calibration":
        return Calibration(tuple(learner.loosened(scale) for learner in self.learners), self.replies)

    def _learning(self, count: Count, reported: int) -> "Calibration":
        learners = tuple(learner.with_reply(count, reported, self.replies) for learner in self.learners)
        return Calibration(learners, self.replies + 1, high_misses=self.high_misses)


def _miss(reported: float, predicted: float) -> float:
    """Return the miss as a share of the larger number, so that no report counts for more than a miss of 100%."""
    return (reported - max(predicted, 0)) / max(reported, predicted)


_CONFIDENT = 0.05
_CLEARLY_APART = 2
"""Every other candidate prefix must be this many margins away from a cache hit."""


class CachedPart(NamedTuple):
    """A cache hit tells what the start of a prompt counted for, which is a second measurement at a smaller size."""

    reported_cache_read: int
    candidates: Sequence[Count]
    """The prefixes at which the hit could have ended."""


def with_cached_part(known: Calibration, part: CachedPart, rules: CacheRules) -> Calibration:
    """Learn from a cache hit, if it lands within the margin of one candidate prefix and far from the others."""
    marked = rules.mode is Mode.BREAKPOINTS
    # A cache that works in blocks rounds down, by half a block on average.
    rounding = 0 if marked else rules.block / 2
    tokens = part.reported_cache_read + rounding
    forecasts = {count: known.forecast(count, CACHED_PART) for count in part.candidates if not count.incomplete}
    gaps = {count: abs(tokens - each.midpoint) / (each.margin + 2 * rounding) for count, each in forecasts.items()}
    near = [count for count, gap in gaps.items() if gap < _CLEARLY_APART]
    if len(near) != 1 or gaps[near[0]] > 1:
        return known
    [count] = near
    if marked:
        return known.with_cached_part(count, tokens, blur=0)
    # Such a hit may have ended anywhere, so it counts only where the fit is good enough to recognise it.
    expected = forecasts[count]
    if expected.deviation > _CONFIDENT * expected.midpoint:
        return known
    return known.with_cached_part(count, tokens, blur=hypot(rounding, tokens - expected.midpoint))
