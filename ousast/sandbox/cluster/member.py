"""One worker, as the coordinator sees it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from ousast.sandbox.cluster.connection import PATIENCE_SECONDS

if TYPE_CHECKING:
    from distributed import Client

R = TypeVar("R")

TICK_SECONDS = 0.1

_TRANSFER_SECONDS = 180
"""Enough for a large binary, and for the end of a stint that a killed audit left behind."""


class Failed(Exception):
    """A worker did not do what it was asked. That says nothing about the job."""


@dataclass(eq=False)
class Member:
    client: "Client"
    address: str
    threads: int
    busy: int = 0
    fit: bool = False
    gone: bool = False
    next_trial: float = 0
    stocking: threading.Lock = field(default_factory=threading.Lock)
    """Held while files are sent, so that jobs which start together do not each send them."""

    def ask(self, call: Callable[[], R], tick: Callable[[], None], seconds: float = 0) -> R:
        """Have one of its threads make a call that needs up to `seconds`, and `tick` now and then until it has.

        The call is one value, since Dask would search each list and dict among its arguments for tasks.
        """
        deadline, done = time.monotonic() + seconds + _TRANSFER_SECONDS, threading.Event()
        try:
            future = self.client.submit(call, workers=[self.address], pure=False)
        except Exception as error:  # A client without its scheduler raises several kinds.
            raise Failed("the scheduler was lost") from error
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(TICK_SECONDS):
                tick()
                if self.gone or time.monotonic() > deadline:
                    raise Failed("it was lost" if self.gone else "it did not answer")
            try:
                answer: R = future.result(PATIENCE_SECONDS + seconds)
            except Exception as error:  # Whatever went wrong over there is raised again here.
                raise Failed("the scheduler was lost" if future.cancelled() else _cause(error)) from error
        finally:
            future.release()
        return answer

    def interrupt(self, call: Callable[[], R]) -> R:
        """Make a short call there at once, although its threads are busy."""
        try:
            answers: dict[str, R] = self.client.run(call, workers=[self.address], callback_timeout=PATIENCE_SECONDS)
            return answers[self.address]
        except Exception as error:  # Whatever went wrong over there is raised again here.
            raise Failed(_cause(error)) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
