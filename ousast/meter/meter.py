"""Estimates how many tokens a model will count in a prompt, and gets better with every reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from threading import Lock
from typing import NamedTuple

from ousast.meter.base import Count
from ousast.meter.cache import rules_for
from ousast.meter.calibration import CachedPart, Calibration, with_cached_part
from ousast.meter.families import UNKNOWN, ModelKey, family_of
from ousast.meter.fit import GROWTH, WHOLE

__all__ = ["Estimate", "Meter", "ModelKey", "Seen"]

_FLOOR = 0.8
"""No estimate of a model's tokens is below this share of the count by ousast's own tokenizer."""
_LARGEST_REPORT = 10**9

# A new message can be unlike everything before it, and a generous bound on it is still a small part of the prompt.
_GROWTH_SLACK, _MESSAGE_SLACK = 0.25, 32

_TWIN_REPLIES, _TWIN_GAP = 15, 0.02
_TWIN_TEST_PROMPTS = (Count(code=8_000), Count(code=64_000))


@dataclass(frozen=True)
class Seen:
    """An earlier prompt of the same conversation, with its tokens as ousast (`count`) and the provider counted them."""

    count: Count
    reported: int


class Estimate(NamedTuple):
    midpoint: int
    """The likeliest number of tokens, which is used for display."""
    upper: int
    """An upper bound on the number of tokens, which is used for budgets and context windows."""
    incomplete: bool


class Meter:
    """A meter estimates how many tokens each model will count in a prompt, and learns from replies.

    It is thread-safe.
    """

    def __init__(self, models: Mapping[ModelKey, Calibration] | None = None) -> None:
        # The models are kept in the order in which they last answered.
        self._models = dict(models or {})
        self._lock = Lock()

    def models(self) -> dict[ModelKey, Calibration]:
        """Return the calibrations of the models from which the meter has learned."""
        with self._lock:
            return {key: known for key, known in self._models.items() if known.replies}

    def replies(self, key: ModelKey) -> int:
        return _look_up(self.models(), key).replies

    def estimate(self, key: ModelKey, count: Count, since: Seen | None = None) -> Estimate:
        """Estimate how many tokens the model will count in a prompt.

        `since` is an earlier prompt that the provider has already counted. With it, only the added text is estimated.
        """
        models = self.models()
        known = _look_up(models, key)
        if since and _credible(since.count, since.reported) and (growth := _growth(since.count, count)) is not None:
            midpoint, upper = _grown(known, since, growth)
        else:
            midpoint, upper = _pooled(known, _twins(models, key, known), count)
        return Estimate(round(midpoint), ceil(upper), count.incomplete)

    def learn(self, key: ModelKey, count: Count, reported: int, cached: CachedPart | None = None) -> None:
        """Learn from one reply. `reported` is the provider's count of the whole prompt, including its cached part."""
        if count.incomplete or not _credible(count, reported):
            return
        with self._lock:
            before = self._models.get(key) or Calibration.start(family_of(key.model))
            after = before.with_reply(count, reported)
            if cached and after.replies > before.replies and 0 < cached.reported_cache_read < reported:
                after = with_cached_part(after, cached, rules_for(key))
            self._models.pop(key, None)
            self._models[key] = after


def _credible(count: Count, reported: int) -> bool:
    """Return whether the provider's token count can be true.

    One under half of our own covers only part of the prompt.
    """
    return 0 < count.total / 2 <= reported <= _LARGEST_REPORT


def _look_up(models: Mapping[ModelKey, Calibration], key: ModelKey) -> Calibration:
    if not key.upstream:
        key = next((other for other in reversed([*models]) if other._replace(upstream="") == key), key)
    return models.get(key) or Calibration.start(family_of(key.model))


def _growth(earlier: Count, count: Count) -> Count | None:
    """Return the token counts that a prompt has gained since `earlier`, or None if any of them has shrunk."""
    growth = Count._make(now - then for now, then in zip(count, earlier, strict=True))
    return growth if min(growth) >= 0 else None


def _grown(known: Calibration, since: Seen, growth: Count) -> tuple[float, float]:
    added = known.forecast(growth, GROWTH)
    midpoint = max(added.midpoint, _FLOOR * growth.total)
    # This session's text may take more tokens than the fit has learned so far.
    surprise = max(1, since.reported / max(known.forecast(since.count).midpoint, 1))
    margin = added.margin + _GROWTH_SLACK * midpoint + _MESSAGE_SLACK * growth.messages
    return since.reported + midpoint, since.reported + surprise * (midpoint + margin)


def _pooled(known: Calibration, twins: list[Calibration], count: Count) -> tuple[float, float]:
    own = known.forecast(count)
    replies = known.replies + sum(twin.replies for twin in twins)
    pull = sum(twin.replies / replies * (twin.forecast(count).midpoint - own.midpoint) for twin in twins)
    midpoint = max(own.midpoint + pull, _FLOOR * count.total)
    return midpoint, max(midpoint, own.midpoint) + own.margin


def _twins(models: Mapping[ModelKey, Calibration], key: ModelKey, known: Calibration) -> list[Calibration]:
    """Return the calibrations of the provider's other models in this family that count tokens like this one."""
    family = family_of(key.model)
    if family is UNKNOWN or known.replies < _TWIN_REPLIES:
        return []
    return [
        other
        for name, other in models.items()
        if other is not known
        and (name.provider, family_of(name.model)) == (key.provider, family)
        and other.replies >= _TWIN_REPLIES
        and all(_agree(known, other, prompt) for prompt in _TWIN_TEST_PROMPTS)
    ]


def _agree(one: Calibration, other: Calibration, count: Count) -> bool:
    ours, theirs = (each.learners[0].forecast(count, WHOLE).midpoint for each in (one, other))
    return abs(ours - theirs) <= _TWIN_GAP * ours
