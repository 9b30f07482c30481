"""Shares fuzzing time between harnesses."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ousast.probe.build.manifest import Harness
from ousast.probe.coverage import Coverage
from ousast.probe.fuzzer import Stint

_FIRST_STINT_SECONDS = 0.4
_LONGEST_STINT_SECONDS = 120
_QUIET_SECONDS = 5
# Harnesses with the same edges can still differ in what a sanitizer sees, such as a missing terminator.
_WORTH_OF_A_SHARED_EDGE = 0.1
_WEIGHT_OF_FRUITFUL_TIME = 0.3


@dataclass
class Account:
    harness: Harness
    executions: int = 0
    stints: int = 0
    seconds: float = 0
    barren_seconds: float = 0
    """Since it last reached something new."""


@dataclass(frozen=True)
class Turn:
    account: Account
    seconds: float
    thorough: bool


class Schedule:
    """Every harness gets a short try. After that, time goes by the edges only it reaches, and by recent gains."""

    def __init__(self, harnesses: Sequence[Harness], coverage: Coverage) -> None:
        self.accounts = [Account(harness) for harness in harnesses]
        self._coverage = coverage
        self._lock = threading.Lock()
        self._started = self._last_gain = time.monotonic()

    def take(self, harnesses: Sequence[Harness], seconds_left: float) -> Turn:
        """A turn for one of these, which may have been added since the start."""
        with self._lock:
            known = {account.harness for account in self.accounts}
            self.accounts += [Account(harness) for harness in harnesses if harness not in known]
            weights = self._weights()
            account = min(
                (account for account in self.accounts if account.harness in harnesses),
                key=lambda one: (one.barren_seconds + _WEIGHT_OF_FRUITFUL_TIME * one.seconds) / weights[one.harness],
            )
            fair_share = (time.monotonic() - self._started) / 3
            seconds = max(
                _FIRST_STINT_SECONDS, min(2 * account.seconds, fair_share, _LONGEST_STINT_SECONDS, seconds_left)
            )
            thorough = account.stints % 3 == 2
            # Charged now, so that the other workers see it.
            account.stints += 1
            account.seconds += seconds
            account.barren_seconds += seconds
            return Turn(account, seconds, thorough)

    def settle(self, turn: Turn, stint: Stint, *, gained: bool) -> None:
        with self._lock:
            turn.account.executions += stint.executions
            # A fuzzer that died early gets back its time, less something, in case it cannot live at all.
            refund = max(0.0, turn.seconds - 2 * stint.seconds - _FIRST_STINT_SECONDS)
            turn.account.seconds -= refund
            turn.account.barren_seconds = max(0.0, turn.account.barren_seconds - refund)
            if gained:
                turn.account.barren_seconds = 0
                self._last_gain = time.monotonic()

    def levelled_off(self) -> bool:
        quiet = time.monotonic() - self._last_gain
        all_tried = all(account.executions or account.stints > 1 for account in self.accounts)
        return all_tried and quiet > max(_QUIET_SECONDS, self._last_gain - self._started)

    def _weights(self) -> dict[Harness, float]:
        """Each edge is credited to one harness, the widest first."""
        edges = {account.harness: self._coverage.edges(account.harness) for account in self.accounts}
        credited = dict.fromkeys((harness.binary for harness in edges), 0)
        weights = {}
        while edges:
            harness = max(edges, key=lambda one: (edges[one] & ~credited[one.binary]).bit_count())
            own = edges.pop(harness)
            weight = (own & ~credited[harness.binary]).bit_count() + _WORTH_OF_A_SHARED_EDGE * own.bit_count()
            weights[harness] = 1 if harness.caveat else 1 + weight
            if not harness.caveat:
                credited[harness.binary] |= own
        return weights
