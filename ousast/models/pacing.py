"""Retries the calls to one model, and holds them back during a provider's pause or until their prefix is cached."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ousast.errors import Cancelled
from ousast.models.conversation import Answer, Reply
from ousast.models.failures import Busy, PassingFailure

ATTEMPTS = 6
PAID_ATTEMPTS = 2
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 60.0

_TRUSTED_ATTEMPTS = 6
_WARMING_SECONDS = 30.0
_WORTH_SAYING_SECONDS = 5.0


class Pacer:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._paused_until = 0.0
        self._warmed: dict[bytes, threading.Event] = {}
        self._impatient = threading.Event()

    def call(self, attempt: Callable[[Callable[[], None]], Answer], prefix: bytes | None = None) -> Reply:
        """Repeat `attempt` for as long as its failures are of a passing kind, and return its reply.

        `prefix` names the cacheable start of the prompt. `attempt` is given a function to call when its reply begins.
        """
        attempts = failed = paid = 0
        while True:
            attempts += 1
            with self._turn(prefix) as on_answer:
                answer = attempt(on_answer)
            if isinstance(result := answer.result, Reply):
                return result
            if not isinstance(result, PassingFailure):
                raise result
            if not isinstance(result, Busy):
                failed += 1
            if not answer.free:
                paid += 1
            if failed == ATTEMPTS or paid == PAID_ATTEMPTS:
                raise type(result)(f"{result} Gave up after {attempts} attempts.")
            self._back_off(result, attempts)

    @contextmanager
    def _turn(self, prefix: bytes | None) -> Iterator[Callable[[], None]]:
        """Wait until a request may go. The first request with a prefix goes alone, until its reply begins.

        A cache entry can be read only once its reply has begun, so requests that start together all pay to write it.
        """
        while (pause := self._paused_until - time.monotonic()) > 0:
            self._sleep(pause + min(pause / 10, 1) * random.random())
        ours = threading.Event()
        if prefix and (first := self._warmed.setdefault(prefix, ours)) is not ours:
            first.wait(_WARMING_SECONDS)
        try:
            yield ours.set
        finally:
            ours.set()

    def _back_off(self, failure: PassingFailure, attempt: int) -> None:
        """Wait before the next attempt. A rate limit applies to the whole account, so it pauses every agent."""
        delay = failure.delay or 0.0
        if failure.delay is None or attempt > _TRUSTED_ATTEMPTS:
            doubled = min(FIRST_BACKOFF_SECONDS * 2 ** min(attempt - 1, 16), LONGEST_BACKOFF_SECONDS)
            # The jitter keeps agents that failed together from coming back together.
            delay = max(delay, doubled * random.uniform(0.75, 1))
        if not isinstance(failure, Busy):
            self._sleep(delay)
            return
        until = time.monotonic() + delay
        is_news = until - max(self._paused_until, time.monotonic()) > _WORTH_SAYING_SECONDS
        self._paused_until = max(self._paused_until, until)
        if is_news:
            self._say(f"{failure} Waiting {delay:,.0f} s")

    def stop_waiting(self) -> None:
        """Make every pause, now and later, raise Cancelled."""
        self._impatient.set()

    def _sleep(self, seconds: float) -> None:
        if self._impatient.wait(min(seconds, threading.TIMEOUT_MAX)):
            raise Cancelled("The run ended while the provider kept us waiting.")
