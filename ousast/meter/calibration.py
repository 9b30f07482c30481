"""Learns to predict one model's token counts from the counts that its provider reports. Every value is immutable.

Two formulas convert ousast's own count to the model's. One has a single ratio, and learns quickly. The other has a
ratio for each kind of text, and takes over once it has seen enough replies and is more accurate. An estimate's upper
bound allows for the formula's usual error (`wander`), and for kinds of text that it has rarely seen.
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
    """A learner is one formula for a model's token count, with its fitted weights and the size of its usual error."""

    form: Form
    family: TokenizerFamily
    fit: Fit
    wander: float = _FIRST_WANDER
    """The root mean square of the formula's errors, each as a share of the prompt's tokens."""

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
        """Return the variance to expect in the provider's count of a prompt of this many tokens.

        It is relatively larger for a short prompt, which has less text over which unusual parts average out.
        """
        size = max(tokens, 0)
        oddities = self.wander**2 * size * _SHORT_PROMPT
        return (max(self.wander, _LEAST_WANDER) * size) ** 2 + oddities + _LEAST_NOISE_TOKENS**2


class Calibration(NamedTuple):
    learners: tuple[Learner, ...]
    """There is one learner for each formula in FORMS."""
    replies: int = 0
    set_aside: tuple[float, ...] = ()
    """The latest token counts that were ignored as outliers, each as a ratio of reported to predicted tokens."""
    high_misses: int = 0
    """How many reported counts in a row were far above the prediction. It is negative if they were far below."""

    @classmethod
    def start(cls, family: TokenizerFamily) -> "Calibration":
        return cls(tuple(Learner(form, family, Fit.start(form.prior(family))) for form in FORMS))

    @property
    def leader(self) -> Learner:
        """Return the learner to estimate with: the simple one, until the detailed one has proved more accurate."""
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
        """Return the calibration after learning that the provider counted `reported` tokens in this prompt.

        An outlier is ignored, but several similar outliers in a row rescale the formulas to match them.
        """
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
        """Count how many large prediction errors in a row have the same sign.

        Several of them suggest that the model has a new tokenizer, so the fitted weights are made uncertain again.
        """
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
    """Return a prediction's error as a share of the larger of the two token counts, so that it never exceeds 100%."""
    return (reported - max(predicted, 0)) / max(reported, predicted)


_CONFIDENT = 0.05
_CLEARLY_APART = 2
"""A cache hit is matched to one start of the prompt only if all others are this many error margins away in size."""


class CachedPart(NamedTuple):
    """The tokens that a provider read from its prompt cache.

    They measure a second, shorter text: the prompt's start.
    """

    reported_cache_read: int
    candidates: Sequence[Count]
    """ousast's own token count for each start of the prompt that the cache may have held."""


def with_cached_part(known: Calibration, part: CachedPart, rules: CacheRules) -> Calibration:
    """Refine the calibration from the number of tokens that the provider read from its prompt cache.

    This is done only if that number is close to the estimate for one of `part.candidates`, and far from the others.
    """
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
