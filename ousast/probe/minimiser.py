"""Shrinks a crashing input by cutting pieces out of it."""

import time
from collections.abc import Callable, Sequence

_BATCH = 16
_LONG = 96

Check = Callable[[Sequence[bytes]], list[bool]]


def minimise(data: bytes, still_crash: Check, seconds: float) -> bytes:
    """A launch costs as much as several inputs, so cuts are tried in batches and the good ones combined."""
    deadline = time.monotonic() + seconds
    data = _shortest_end(data, still_crash, deadline)
    width = 1 << max(len(data).bit_length() - 3, 0)
    fruitless = 0
    # If two coarser rounds cut nothing from a long input, it is long for a reason, such as a length field.
    while width and time.monotonic() < deadline and not (fruitless > 1 and len(data) > _LONG):
        before = len(data)
        # From the back, so that a cut leaves the offsets of those still to try as they are.
        starts = list(reversed(range(0, len(data), width)))
        while starts and time.monotonic() < deadline:
            batch, starts = starts[:_BATCH], starts[_BATCH:]
            verdicts = still_crash([_without(data, [start], width) for start in batch])
            harmless = [start for start, crashed in zip(batch, verdicts, strict=True) if crashed]
            combined = [_without(data, harmless[:count], width) for count in range(2, len(harmless) + 1)]
            data = _shortest(combined, still_crash) or _without(data, harmless[:1], width)
        fruitless = fruitless + 1 if len(data) == before else 0
        if width > 1 or len(data) == before:
            width //= 2
    return data


def _shortest_end(data: bytes, still_crash: Check, deadline: float) -> bytes:
    """Most inputs need only their start, which a few rounds of guesses find."""
    too_short = 0 if _shortest([data[:-1]], still_crash) is not None else len(data)
    while len(data) - too_short > 1 and time.monotonic() < deadline:
        step = -(-(len(data) - too_short) // 8)
        lengths = range(too_short + step, len(data), step)
        data = _shortest([data[:length] for length in lengths], still_crash) or data
        too_short = max(length for length in (too_short, *lengths) if length < len(data))
    return data


def _shortest(candidates: Sequence[bytes], still_crash: Check) -> bytes | None:
    crashing = [data for data, crashed in zip(candidates, still_crash(candidates), strict=True) if crashed]
    return min(crashing, key=len, default=None)


def _without(data: bytes, descending_starts: Sequence[int], width: int) -> bytes:
    for start in descending_starts:
        data = data[:start] + data[start + width :]
    return data
