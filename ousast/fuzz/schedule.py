"""Shares fuzzing time between harnesses, and between the styles in which each can be fuzzed."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ousast.runners.native.build.manifest import Harness, Origin
from ousast.runners.native.edges import EdgeCoverage, edge_numbers
from ousast.runners.native.libfuzzer import STYLES, FuzzResult, Style
from ousast.runners.native.symbols import Frame

_FIRST_STINT_SECONDS = 0.3
_LONGEST_STINT_SECONDS = 120
_STINTS_IN_A_SHARE = 10
_QUIET_SECONDS = 5
# Harnesses with the same edges can still differ in what a sanitizer sees, such as a missing terminator.
_WORTH_OF_A_SHARED_EDGE = 0.05
_WEIGHT_OF_FRUITFUL_TIME = 0.3
_SHARES_FOR_A_CHANGE = 4
_WEIGHT_OF_ENTERING = 4


@dataclass
class Effort:
    seconds: float = 0
    barren_seconds: float = 0
    """Since it last reached something new."""

    @property
    def cost(self) -> float:
        return self.barren_seconds + _WEIGHT_OF_FRUITFUL_TIME * self.seconds

    def charge(self, seconds: float) -> None:
        self.seconds += seconds
        self.barren_seconds = max(0, self.barren_seconds + seconds)


@dataclass
class HarnessTime:
    harness: Harness
    executions: int = 0
    stints: int = 0
    effort: Effort = field(default_factory=Effort)
    by_style: dict[Style, Effort] = field(default_factory=lambda: {style: Effort() for style in STYLES})
    edges: int = 0
    """What it reaches, numbered so that different binaries can be compared."""


@dataclass(frozen=True)
class FuzzTurn:
    account: HarnessTime
    style: Style
    seconds: float


class Focus(NamedTuple):
    """The code that a change has touched."""

    harnesses: Set[str] = frozenset()
    """The names of those that may lead to it, going by the calls in the source."""
    lines: Set[tuple[str, int]] = frozenset()


class Schedule:
    """Every harness gets a short try. After that, time goes by the edges only it reaches, and by recent gains."""

    def __init__(
        self,
        harnesses: Sequence[Harness],
        coverage: EdgeCoverage,
        places: Callable[[Harness], Sequence[Frame | None]],
        focus: Focus,
    ) -> None:
        self.accounts = [HarnessTime(one) for one in sorted(harnesses, key=lambda one: one.name not in focus.harnesses)]
        self._focus = focus
        self._changed_edges = 0
        self._coverage = coverage
        self._places = places
        self._numbers: dict[tuple[Frame | None, int], int] = {}
        self._renumbering: dict[str, list[int]] = {}
        self._lock = threading.Lock()
        self._started = self._last_gain = time.monotonic()

    def take(self, harnesses: Sequence[Harness], seconds_left: float) -> FuzzTurn:
        """A turn for one of these, which may have been added since the start."""
        with self._lock:
            known = {account.harness for account in self.accounts}
            self.accounts += [HarnessTime(harness) for harness in harnesses if harness not in known]
            weights = self._weights()
            in_service = (account for account in self.accounts if account.harness in harnesses)
            account = min(in_service, key=lambda one: one.effort.cost / weights[one.harness])
            style = min(STYLES, key=lambda style: account.by_style[style].cost / style.share)
            # Short enough that all styles get a turn, and long enough to be worth loading the corpus.
            share = (time.monotonic() - self._started) / _STINTS_IN_A_SHARE + 1
            seconds = min(2 * account.effort.seconds, share, _LONGEST_STINT_SECONDS, seconds_left)
            turn = FuzzTurn(account, style, max(_FIRST_STINT_SECONDS, seconds))
            # Charged now, so that the other workers see it.
            account.effort.charge(turn.seconds)
            account.by_style[style].charge(turn.seconds)
            return turn

    def settle(self, turn: FuzzTurn, stint: FuzzResult, *, found_a_bug: bool) -> None:
        account = turn.account
        edges = self._comparable_edges(account.harness)
        with self._lock:
            new = edges
            for other in self.accounts:
                new &= ~other.edges if not other.harness.caveat else -1
            account.edges |= edges
            account.executions += stint.executions
            account.stints += 1
            # A fuzzer that died early gets back most of its time; not all, in case it cannot live at all.
            refund = max(0.0, turn.seconds - 2 * stint.seconds - _FIRST_STINT_SECONDS)
            for effort in (account.effort, account.by_style[turn.style]):
                effort.charge(-refund)
                if (new or found_a_bug) and not account.harness.caveat:
                    effort.barren_seconds = 0
                    self._last_gain = time.monotonic()

    def levelled_off(self) -> bool:
        quiet = time.monotonic() - self._last_gain
        all_tried = all(account.stints for account in self.accounts)
        return all_tried and quiet > max(_QUIET_SECONDS, self._last_gain - self._started)

    def _comparable_edges(self, harness: Harness) -> int:
        if harness.binary not in self._renumbering:
            places, seen = self._places(harness), Counter[Frame | None]()
            with self._lock:
                numbers = []
                for place in places:
                    seen[place] += place is not None
                    numbers.append(self._numbers.setdefault((place, seen[place]), len(self._numbers)))
                    if place and (place.file, place.line) in self._focus.lines:
                        self._changed_edges |= 1 << numbers[-1]
                self._renumbering[harness.binary] = numbers
        numbers = self._renumbering[harness.binary]
        bits = bytearray(len(self._numbers) // 8 + 1)
        for number in (numbers[edge] for edge in edge_numbers(self._coverage.edges(harness))):
            bits[number // 8] |= 1 << number % 8
        return int.from_bytes(bits, "little")

    def _weights(self) -> dict[Harness, float]:
        """Each edge is credited to one harness: a driver before a program, then the widest and quickest."""
        waiting = [account for account in self.accounts if not account.harness.caveat]
        weights = {account.harness: 1.0 for account in self.accounts}
        credited = 0

        def claim(account: HarnessTime) -> tuple[bool, float]:
            pace = account.executions / max(account.effort.seconds, _FIRST_STINT_SECONDS)
            return account.harness.origin is not Origin.PROGRAM, (account.edges & ~credited).bit_count() * pace**0.25

        while waiting:
            account = max(waiting, key=claim)
            waiting.remove(account)
            weights[account.harness] += (
                account.edges & ~credited
            ).bit_count() + _WORTH_OF_A_SHARED_EDGE * account.edges.bit_count()
            credited |= account.edges
        return self._favouring_the_change(weights)

    def _favouring_the_change(self, weights: dict[Harness, float]) -> dict[Harness, float]:
        """However small a changed function is, the harnesses that lead to it outweigh all the others."""
        favoured = {
            account.harness: _WEIGHT_OF_ENTERING if account.edges & self._changed_edges else 1
            for account in self.accounts
            if account.harness.name in self._focus.harnesses or account.edges & self._changed_edges
        }
        bonus = _SHARES_FOR_A_CHANGE * sum(weights.values()) / (sum(favoured.values()) or 1)
        return {harness: weight + bonus * favoured.get(harness, 0) for harness, weight in weights.items()}
