"""A cache hit tells what the start of a prompt cost, which is a second measurement at a smaller size."""

from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

from ousast.meter.base import Count
from ousast.meter.cache_rules import CacheRules, Mode
from ousast.meter.calibration import Calibration
from ousast.meter.forms import CACHED_PART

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
