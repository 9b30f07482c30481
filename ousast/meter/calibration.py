"""What is known about how one model counts, and how a reply adds to it. Every value here is immutable."""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import NamedTuple

from ousast.meter.base import Count
from ousast.meter.cache import CacheRules, Mode
from ousast.meter.families import TokenizerFamily
from ousast.meter.fit import BY_CLASS, CACHED_PART, FORMS, WHOLE, Fit, Form, Vector

_LEAST_WANDER, MOST_WANDER = 0.02, 1.0

# Real text has heavier tails than a normal curve, on which 2.4 would do for 99%.
_DEVIATIONS = 3.0
_FIRST_WANDER = 0.06
_FIRST_WANDER_REPLIES = 4
_WANDER_MEMORY = 30
_LEAST_NOISE_TOKENS = 4
_SHORT_PROMPT = 2_000
_CLASS_FIT_REPLIES = 10

_YOUNG_REPLIES = 5
_WILD_DEVIATIONS, _WILD_SHARE = 6, 0.25
_WILD_REPEATS, _ALIKE = 3, 0.25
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
    """One form, its fit, and how far reports stray from that."""

    form: Form
    family: TokenizerFamily
    fit: Fit
    wander: float = _FIRST_WANDER
    """A root mean square, as a share of the prompt."""

    def forecast(self, count: Count, extent: Vector) -> CountEstimate:
        features = self.form.features(count, extent)
        midpoint = self.fit.predict(features)
        return CountEstimate(midpoint, sqrt(self._noise(midpoint) + self.fit.variance(features)))

    def with_reply(self, count: Count, reported: int, replies: int) -> "Learner":
        expected = self.forecast(count, WHOLE)
        # The share of the miss that the fit's own doubt explains says nothing about how reports wander.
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
        """The variance of one report. A short prompt has less text over which its oddities average out."""
        size = max(tokens, 0)
        oddities = self.wander**2 * size * _SHORT_PROMPT
        return (max(self.wander, _LEAST_WANDER) * size) ** 2 + oddities + _LEAST_NOISE_TOKENS**2


class Calibration(NamedTuple):
    learners: tuple[Learner, ...]
    """One for each of FORMS."""
    replies: int = 0
    set_aside: tuple[float, ...] = ()
    """The wild reports that came last, each over its prediction."""
    high_misses: int = 0
    """How many in a row fell on one side. Negative for reports below the prediction."""

    @classmethod
    def start(cls, family: TokenizerFamily) -> "Calibration":
        return cls(tuple(Learner(form, family, Fit.start(form.prior(family))) for form in FORMS))

    @property
    def leader(self) -> Learner:
        """The one whose midpoint is used."""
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
        expected = self.forecast(count)
        if not self._is_wild(reported, expected):
            return self._tracking(_miss(reported, expected.midpoint))._learning(count, reported)
        ratio = reported / max(expected.midpoint, 1)
        alike = (*(earlier for earlier in self.set_aside if abs(_miss(ratio, earlier)) < _ALIKE), ratio)
        if len(alike) < _WILD_REPEATS:
            return self._replace(set_aside=alike)
        return self._loosened(ratio)._learning(count, reported)

    def with_cached_part(self, count: Count, tokens: float, blur: float) -> "Calibration":
        learners = (learner.with_measurement(count, CACHED_PART, tokens, blur) for learner in self.learners)
        return self._replace(learners=tuple(learners))

    def _is_wild(self, reported: int, expected: CountEstimate) -> bool:
        if self.replies < _YOUNG_REPLIES:
            return reported > 2 * expected.upper
        tolerance = max(_WILD_DEVIATIONS * expected.deviation, _WILD_SHARE * expected.midpoint)
        return abs(reported - expected.midpoint) > tolerance

    def _tracking(self, miss: float) -> "Calibration":
        """Misses that stay high and on one side mean a new tokenizer."""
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
    """Over the larger of the two, so that no one report can count for more than a miss of 100%."""
    return (reported - max(predicted, 0)) / max(reported, predicted)


_CONFIDENT = 0.05
_CLEARLY_APART = 2
"""In margins: how far every other candidate must be from the hit."""


class CachedPart(NamedTuple):
    reported_cache_read: int
    candidates: Sequence[Count]
    """The prefixes at which the hit could have ended."""


def with_cached_part(known: Calibration, part: CachedPart, rules: CacheRules) -> Calibration:
    """Nothing is learned unless the hit lands within the margin of one candidate, and far from the others."""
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
