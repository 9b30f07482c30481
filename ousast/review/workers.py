"""Does a Task's pieces of work on several threads, until they are done or the money, time or provider gives out."""

import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from ousast.agents.agent_pool import StopReason
from ousast.errors import Cancelled
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError, RecordingEnded
from ousast.text import Say

U = TypeVar("U", bound=Hashable)

_POLL_SECONDS = 0.05
_FAILURES_IN_A_ROW = 3


class ModelRefused(Exception):
    """The model refused to review a batch of leads."""


@dataclass
class Workers(Generic[U]):
    pending: Callable[[], Iterable[U]]
    """Returns the work that is waiting. It is called before each piece, since another Task may add more meanwhile."""
    do: Callable[[U], None]
    more_may_come: Callable[[], bool]
    ending: threading.Event
    say: Say

    def __post_init__(self) -> None:
        self._tried: set[U] = set()
        self._failures = 0
        self._stop: StopReason | None = None
        self._is_over = False
        self._lock = threading.Lock()

    def work(self, threads: int, slots: threading.Semaphore) -> StopReason | None:
        """Try each piece of work once, and return why the work stopped early, if it did.

        `slots` limits how many pieces run at once, across all the Tasks that share it.
        """
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(self._worker, [slots] * threads))
        return self._stop

    def _worker(self, slots: threading.Semaphore) -> None:
        try:
            while not self._is_over:
                is_last_look = not self.more_may_come()
                if unit := self._take():
                    with slots:
                        self._try(unit)
                elif is_last_look:
                    return
                elif self.ending.wait(_POLL_SECONDS):
                    self._end(StopReason.WALL)
        except BaseException:
            self._is_over = True
            raise

    def _take(self) -> U | None:
        with self._lock:
            unit = next((unit for unit in self.pending() if unit not in self._tried), None)
            if unit:
                self._tried.add(unit)
            return unit

    def _try(self, unit: U) -> None:
        try:
            if self.ending.is_set():
                raise Cancelled("The time is up.")
            if not self._is_over:
                self.do(unit)
                self._failures = 0
        except RecordingEnded:
            return
        except BudgetExhausted:
            self._end(StopReason.BUDGET)
        except Cancelled:
            self._end(StopReason.WALL)
        except ContextOverflow as error:
            self.say(str(error))
        except (ProviderError, ModelRefused) as error:
            self.say(str(error))
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW:
                self._end(StopReason.REFUSED if isinstance(error, ModelRefused) else StopReason.PROVIDER)

    def _end(self, stop: StopReason) -> None:
        self._stop, self._is_over = self._stop or stop, True
