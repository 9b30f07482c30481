"""Drops old history in whole steps, so that the prompt's start, and the provider's cache of it, rarely changes."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from ousast.meter.base import Count


def first_kept(head: Count, units: Sequence[Count], step: int, limit: int, upper: Callable[[Count], int]) -> int | None:
    """The index of the oldest unit to send after `head`. None if even the newest alone would pass `limit`.

    A unit is what must stay together, such as a tool call and its result.
    """
    prompts = [*accumulate(reversed(units), Count.plus, initial=head)][::-1]
    steps = range(0, max(len(units), 1), step)
    # When no whole step is left to drop, losing the cache is better than sending nothing.
    starts = (*steps, *range(steps[-1] + 1, len(units)))
    return next((start for start in starts if upper(prompts[start]) <= limit), None)
