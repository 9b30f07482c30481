"""Shrinks a crashing input by cutting pieces out of it."""

import math
import re
import time
from collections.abc import Callable, Sequence
from functools import partial

from ousast.findings.sampling import repeats
from ousast.runners.harness import Delivery
from ousast.runners.rate import CONFIRMING_RUNS
from ousast.runners.runner import Runner, Trial

_BATCH = 16
_SHORT = 96
_WORTH_ANOTHER_ROUND = 0.9
_DELIMITER = re.compile(rb"[\n ,:;<>(){}\[\]\"'/=]")

Check = Callable[[Sequence[bytes]], list[bool]]
Cut = tuple[int, int]


def minimised(runner: Runner, trial: Trial, seconds: float) -> Trial:
    """Return the trial of a smaller input that always crashes in the same way, or else this trial."""
    if trial.harness.delivery is Delivery.SCRIPT:
        return trial  # A program is left as its author wrote it.
    smaller = minimise(trial.data, partial(runner.crash_alike, trial, seconds=seconds), seconds)
    again = repeats(runner, trial, smaller, CONFIRMING_RUNS) if smaller != trial.data else []
    return again[0] if len(again) == CONFIRMING_RUNS else trial


def minimise(data: bytes, still_crash: Check, seconds: float) -> bytes:
    shrinker = _Shrinker(data, still_crash, time.monotonic() + seconds)
    before = math.inf
    while len(shrinker.data) < _WORTH_ANOTHER_ROUND * before and shrinker.has_time():
        before = len(shrinker.data)
        shrinker.cut_the_end()
        shrinker.cut_between_delimiters()
        shrinker.cut_blocks()
    return shrinker.data


class _Shrinker:
    """Cuts pieces out of an input for as long as it still crashes.

    It tries the cuts in batches, since starting a sandbox job costs as much as running several inputs.
    """

    def __init__(self, data: bytes, still_crash: Check, deadline: float) -> None:
        self.data = data
        self._still_crash = still_crash
        self._deadline = deadline

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def cut_the_end(self) -> None:
        """Cut the input to its shortest prefix that still crashes. Most crashes need only the input's first bytes."""
        too_short = 0 if self._take_shortest([self.data[:-1]]) else len(self.data)
        while len(self.data) - too_short > 1 and self.has_time():
            step = -(-(len(self.data) - too_short) // 8)
            lengths = range(too_short + step, len(self.data), step)
            self._take_shortest([self.data[:length] for length in lengths])
            too_short = max(length for length in (too_short, *lengths) if length < len(self.data))

    def cut_between_delimiters(self) -> None:
        """Cut out the text between two equal delimiters.

        That often works where cutting a block of fixed size does not.
        """
        while self.has_time():
            marks: dict[bytes, list[int]] = {}
            for mark in _DELIMITER.finditer(self.data):
                marks.setdefault(mark[0], []).append(mark.start())
            halves = [(places[0], places[len(places) // 2], places[-1]) for places in marks.values()]
            cuts = {cut for first, middle, last in halves for cut in ((first, last), (first, middle), (middle, last))}
            cuts |= {(0, last) for _, _, last in halves}
            if not self._take_shortest([_without(self.data, [cut]) for cut in sorted(cuts) if cut[0] < cut[1]]):
                return

    def cut_blocks(self) -> None:
        width = 1 << max(len(self.data).bit_length() - 3, 0)
        while width and self.has_time():
            # From the back, so that a cut leaves the offsets of those still to try as they are.
            cuts = [(start, start + width) for start in reversed(range(0, len(self.data), width))]
            # A long input may be long for a reason, such as a length field; a sample of the cuts tells.
            if len(self.data) > _SHORT and not self._harmless(cuts[:: -(-len(cuts) // (_BATCH // 2))]):
                width = width // 4 or width // 2
                continue
            for first in range(0, len(cuts), _BATCH):
                harmless = self._harmless(cuts[first : first + _BATCH]) if self.has_time() else []
                combined = [_without(self.data, harmless[:count]) for count in range(2, len(harmless) + 1)]
                if not self._take_shortest(combined):
                    self.data = _without(self.data, harmless[:1])
            width //= 2

    def _harmless(self, cuts: Sequence[Cut]) -> list[Cut]:
        verdicts = self._still_crash([_without(self.data, [cut]) for cut in cuts])
        return [cut for cut, crashed in zip(cuts, verdicts, strict=True) if crashed]

    def _take_shortest(self, candidates: Sequence[bytes]) -> bool:
        crashing = [data for data, crashed in zip(candidates, self._still_crash(candidates), strict=True) if crashed]
        self.data = min(crashing, key=len, default=self.data)
        return bool(crashing)


def _without(data: bytes, descending_cuts: Sequence[Cut]) -> bytes:
    for start, end in descending_cuts:
        data = data[:start] + data[end:]
    return data
