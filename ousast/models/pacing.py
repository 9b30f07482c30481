"""Retries failed calls to one model, and makes calls wait out the provider's rate limits.

It also holds a call back while another call is putting the same start of a prompt into the provider's cache.
"""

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
        """Call `attempt` until it gets a reply, and return the reply. Only temporary failures are retried.

        `prefix` is a hash of the start of the prompt that the provider may cache. `attempt` is given a function, which
        it calls when its reply begins to arrive.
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
        """Wait until a request may be sent, which is after any pause for a rate limit.

        Also wait until the first request with this `prefix` has begun to get its reply. Only then is that start of the
        prompt in the provider's cache, so requests that started together would each pay to write it.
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
        """Make every wait for a retry or a rate limit raise Cancelled, now and from now on."""
        self._impatient.set()

    def _sleep(self, seconds: float) -> None:
        if self._impatient.wait(min(seconds, threading.TIMEOUT_MAX)):
            raise Cancelled("The run ended while the provider kept us waiting.")
