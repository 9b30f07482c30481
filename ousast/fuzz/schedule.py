"""Shares fuzzing time between runners, between a runner's harnesses, and between the styles of fuzzing each."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ousast.runners.fuzzer import Fuzzer, FuzzResult, Style
from ousast.runners.harness import Delivery, Harness

_LONGEST_TURN_SECONDS = 120
_TURNS_IN_A_CAMPAIGN = 10
"""A fuzzing turn lasts at most about the elapsed time divided by this, so that every harness soon gets one."""
_QUIET_SECONDS = 5
# Harnesses with the same edges can still differ in what a sanitizer sees, such as a missing terminator.
_WORTH_OF_A_SHARED_EDGE = 0.05
_WEIGHT_OF_FRUITFUL_TIME = 0.3
_SHARES_FOR_A_CHANGE = 4
_WEIGHT_OF_ENTERING = 4


@dataclass
class Effort:
    """The fuzzing time that a runner, a harness or a style of fuzzing has had.

    The one with the lowest `cost` for its weight gets the next turn.
    """

    seconds: float = 0
    barren_seconds: float = 0
    """The seconds of fuzzing since it last reached new code or found a bug."""

    @property
    def cost(self) -> float:
        return self.barren_seconds + _WEIGHT_OF_FRUITFUL_TIME * self.seconds

    def charge(self, seconds: float) -> None:
        self.seconds += seconds
        self.barren_seconds = max(0, self.barren_seconds + seconds)


@dataclass(eq=False)
class HarnessProgress:
    fuzzer: Fuzzer
    harness: Harness
    executions: int = 0
    turns: int = 0
    running: int = 0
    effort: Effort = field(default_factory=Effort)
    by_style: dict[Style, Effort] = field(default_factory=lambda: defaultdict(Effort))
    edges: int = 0
    enters_change: bool = False
    is_flat: bool = False
    """Whether its latest turn reached no new code."""


class FuzzTurn(NamedTuple):
    progress: HarnessProgress
    style: Style
    seconds: float


class Schedule:
    """Decides which harness is fuzzed next, and for how long.

    Every harness first gets a short turn. After that, a harness gets more time if it covers code that no other does, or
    has lately reached new code.
    """

    def __init__(self) -> None:
        self._weights: dict[Fuzzer, float] = {}
        self._changed: set[Fuzzer] = set()
        self._efforts = defaultdict[Fuzzer, Effort](Effort)
        self._progress: dict[Fuzzer, dict[Harness, HarnessProgress]] = {}
        self._lock = threading.RLock()
        self._started = self._last_gain = time.monotonic()

    def add(self, fuzzer: Fuzzer, lines: int, *, has_changed: bool) -> None:
        """Add a runner's fuzzer.

        Its share of the time grows only with the square root of `lines`, so that a language with little code is not
        starved.
        """
        with self._lock:
            self._last_gain = time.monotonic()
            if not self._weights:
                self._started = self._last_gain
            self._progress[fuzzer] = {}
            self._weights = {**self._weights, fuzzer: max(lines, 1) ** 0.5}
            if has_changed:
                self._changed.add(fuzzer)

    @property
    def runs_to_the_wall(self) -> bool:
        return not all(fuzzer.ends_when_flat for fuzzer in self._weights)

    def progress(self, fuzzer: Fuzzer, harnesses: Sequence[Harness]) -> list[HarnessProgress]:
        """Return each harness's record of progress, creating any that is missing.

        Those that reach changed code are first.
        """
        with self._lock:
            known = self._progress[fuzzer]
            known |= {harness: HarnessProgress(fuzzer, harness) for harness in harnesses if harness not in known}
            return sorted(map(known.__getitem__, harnesses), key=lambda one: not fuzzer.leads_to_change(one.harness))

    def next_turn(self, offered: Mapping[Fuzzer, Sequence[Harness]], seconds_left: float) -> FuzzTurn | None:
        """Return a turn for one of these harnesses, or None if none can use one now."""
        with self._lock:
            ready = {one: list(self._ready(one, harnesses, seconds_left)) for one, harnesses in offered.items()}
            if not (fuzzers := [fuzzer for fuzzer in ready if ready[fuzzer]]):
                return None
            fuzzer = min(fuzzers, key=lambda one: self._efforts[one].cost / self._runner_weight(one, ready[one]))
            weights = _harness_weights(list(self._progress[fuzzer].values()))
            progress = min(ready[fuzzer], key=lambda one: one.effort.cost / weights[one])
            style = min(fuzzer.styles, key=lambda one: progress.by_style[one].cost / one.share)

            seconds = min(2 * progress.effort.seconds, _LONGEST_TURN_SECONDS, seconds_left - fuzzer.wrap_up_seconds)
            if self.runs_to_the_wall:
                seconds = min(seconds, (time.monotonic() - self._started) / _TURNS_IN_A_CAMPAIGN + 1)
            turn = FuzzTurn(progress, style, max(fuzzer.shortest_turn, seconds))
            progress.running += 1
            for effort in self._efforts_of(turn):
                effort.charge(turn.seconds)  # It is charged now, so that the next choice takes it into account.
            return turn

    def settle(self, turn: FuzzTurn, result: FuzzResult, *, found_a_bug: bool) -> None:
        progress = turn.progress
        with self._lock:
            new_edges = result.edges
            for other in self._progress[progress.fuzzer].values():
                if not other.harness.caveat:
                    new_edges &= ~other.edges
            progress.edges |= result.edges
            progress.enters_change |= result.enters_change
            progress.executions += result.executions
            progress.turns += 1
            progress.running -= 1
            progress.is_flat = not (new_edges or result.has_grown)
            # A fuzzer that died early gets most of its time back. It does not get all, in case it cannot live at all.
            refund = max(0.0, turn.seconds - 2 * result.seconds - progress.fuzzer.shortest_turn)
            for effort in self._efforts_of(turn):
                effort.charge(-refund)
                if (found_a_bug or not progress.is_flat) and not progress.harness.caveat:
                    effort.barren_seconds = 0
                    self._last_gain = time.monotonic()

    def has_been_quiet(self) -> bool:
        """Return whether fuzzing has gone without new coverage or bugs for longer than it took to reach the latest."""
        return time.monotonic() - self._last_gain > max(_QUIET_SECONDS, self._last_gain - self._started)

    def _ready(self, fuzzer: Fuzzer, harnesses: Sequence[Harness], seconds_left: float) -> Iterator[HarnessProgress]:
        if fuzzer.wrap_up_seconds and seconds_left < fuzzer.shortest_turn + fuzzer.wrap_up_seconds:
            return
        for progress in self.progress(fuzzer, harnesses):
            is_busy = fuzzer.ends_when_flat and progress.running
            if not is_busy and (self.runs_to_the_wall or not progress.is_flat):
                yield progress

    def _runner_weight(self, fuzzer: Fuzzer, ready: Sequence[HarnessProgress]) -> float:
        """Return the runner's weight in the sharing of time. It is several times the largest if its code has changed.

        Otherwise it equals the largest until each of the runner's harnesses has had a turn.
        """
        largest = max(self._weights.values())
        if fuzzer in self._changed:
            return _SHARES_FOR_A_CHANGE * largest
        return self._weights[fuzzer] if all(one.effort.seconds for one in ready) else largest

    def _efforts_of(self, turn: FuzzTurn) -> tuple[Effort, ...]:
        return self._efforts[turn.progress.fuzzer], turn.progress.effort, turn.progress.by_style[turn.style]


def _harness_weights(harnesses: Sequence[HarnessProgress]) -> dict[HarnessProgress, float]:
    """Return each harness's weight in the sharing of time, which grows with the coverage edges credited to it.

    An edge that several reach is credited to one: a driver before a program, and then the one with the best mix of
    coverage and speed.
    """
    weights = dict.fromkeys(harnesses, 1.0)
    waiting = [progress for progress in harnesses if progress.edges and not progress.harness.caveat]
    credited = 0

    def claim(progress: HarnessProgress) -> tuple[bool, float]:
        pace = progress.executions / max(progress.effort.seconds, progress.fuzzer.shortest_turn)
        return progress.harness.delivery is not Delivery.FILE, (progress.edges & ~credited).bit_count() * pace**0.25

    while waiting:
        waiting.remove(best := max(waiting, key=claim))
        weights[best] += (best.edges & ~credited).bit_count() + _WORTH_OF_A_SHARED_EDGE * best.edges.bit_count()
        credited |= best.edges
    return _favouring_the_change(weights)


def _favouring_the_change(weights: dict[HarnessProgress, float]) -> dict[HarnessProgress, float]:
    """Raise the weights of the harnesses that lead to changed code, so that together they outweigh all the others."""
    favoured = {
        progress: _WEIGHT_OF_ENTERING if progress.enters_change else 1
        for progress in weights
        if progress.enters_change or progress.fuzzer.leads_to_change(progress.harness)
    }
    bonus = _SHARES_FOR_A_CHANGE * sum(weights.values()) / (sum(favoured.values()) or 1)
    return {progress: weight + bonus * favoured.get(progress, 0) for progress, weight in weights.items()}
