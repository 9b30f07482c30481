"""Ends an audit: gently at its wall, and at once on a signal or a failure."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 8.0
"""After the wall: for the triage of the last crashes, and for the model calls in flight."""
_POLL_SECONDS = 0.05


class Stopper:
    def __init__(self, wall: float, elapsed_before: float) -> None:
        self.wall = wall
        self.started = time.monotonic() - elapsed_before
        self.ending = threading.Event()
        """Start nothing new."""
        self.interrupted = False
        self.on_wind_down: list[Callable[[], None]] = []
        self.on_abort: list[Callable[[], None]] = []

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def wind_down(self) -> None:
        self.ending.set()
        for cancel in self.on_wind_down:
            cancel()

    def abort(self) -> None:
        self.wind_down()
        for cancel in self.on_abort:
            cancel()

    @contextmanager
    def watching(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self.interrupted = True  # Only a flag, since the interrupted code may hold a lock.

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
