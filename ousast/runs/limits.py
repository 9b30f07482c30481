"""How long a Run may take, how many agents it may have, and how it is stopped."""

import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ousast.errors import OusastError, UsageError
from ousast.models.failures import BudgetExhausted

DEFAULT_WALL = "8h"
DEFAULT_AGENTS = 2

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(d|h|m|s|$)(?:(?<=m)in|(?<=s)ec)?\s*"
_MOST_AGENTS = 64
_GRACE_SECONDS = 8.0
"""The extra seconds after a Run's time limit, in which the last crashes are confirmed and open model calls may end."""
_POLL_SECONDS = 0.05


def seconds(duration: str) -> float:
    """Return the number of seconds in a duration such as 90s, 20m or 1h30m."""
    text = duration.strip().lower()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    total = sum(float(number) * _UNITS[unit or "s"] for number, unit in parts)
    # In `1h30`, the bare number could be minutes or seconds.
    if not total or (parts[1:] and not parts[-1][1]):
        raise UsageError(f"`{duration}` is not a length of time. Write it like 90s, 20m or 1h30m.")
    return total


def check_agents(agents: int, iterations: int | None) -> None:
    if not 1 <= agents <= _MOST_AGENTS:
        raise UsageError(f"The number of agents must be between 1 and {_MOST_AGENTS}.")
    if iterations is not None and iterations < 1:
        raise UsageError("The number of iterations must be 1 or more.")


class Stopper:
    """A stopper ends a Run: gently when its time is up, and at once on a signal or a failure."""

    def __init__(self, wall: float = math.inf, elapsed_before: float = 0.0) -> None:
        self.wall = wall
        self.started = time.monotonic() - elapsed_before
        self.ending = threading.Event()
        """Once this is set, no new work may start."""
        self.interrupted = False
        self.reason: str | None = None
        """Why work for a model was left undone: `budget`, `provider` or `refused`.

        It is None if no work was left undone.
        """
        self.complaint = ""
        """The message that explains `reason` to the user."""
        self.on_wind_down: list[Callable[[], None]] = []
        self.on_abort: list[Callable[[], None]] = []

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def note_failure(self, error: OusastError) -> None:
        """Record a failed model call as the reason to stop.

        If both happen, a spent budget wins over a provider's error.
        """
        self.reason = "budget" if isinstance(error, BudgetExhausted) else self.reason or "provider"
        self.complaint = str(error)

    def wind_down(self) -> None:
        """Stop starting new work, and let the work in flight end."""
        self.ending.set()
        for cancel in self.on_wind_down:
            cancel()

    def abort(self) -> None:
        """Stop starting new work, and cancel the work in flight."""
        self.wind_down()
        for cancel in self.on_abort:
            cancel()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """While the block runs, stop the Run when its time is up, and abort it on SIGINT or SIGTERM."""

        def interrupt(*_: object) -> None:
            self.interrupted = True  # The handler only sets a flag, since the interrupted code may hold a lock.

        def watch() -> None:
            while not done.wait(_POLL_SECONDS):
                if self.interrupted or self.elapsed > self.wall + _GRACE_SECONDS:
                    self.abort()
                elif self.elapsed > self.wall:
                    self.wind_down()

        done = threading.Event()
        before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            for number, handler in before.items():
                signal.signal(number, handler)
