"""Works through a Task's units on several threads, until they, the money, the time or the provider's help end."""

import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from ousast.agents.agent_pool import StopReason
from ousast.errors import Cancelled
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError, RecordingEnded

U = TypeVar("U", bound=Hashable)

_POLL_SECONDS = 0.05
_SETBACKS_IN_A_ROW = 3


class ModelRefused(Exception):
    """The model declined a unit."""


class Workers(Generic[U]):
    def __init__(
        self,
        pending: Callable[[], Iterable[U]],
        do: Callable[[U], None],
        more_may_come: Callable[[], bool],
        ending: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        self._pending = pending
        self._do = do
        self._more_may_come = more_may_come
        self._ending = ending
        self._say = say
        self._tried: set[U] = set()
        self._setbacks = 0
        self._stop: StopReason | None = None
        self._is_over = False
        self._lock = threading.Lock()

    def work(self, threads: int, seats: threading.Semaphore) -> StopReason | None:
        """Each unit is tried once. None if all were. `seats` is shared with the Tasks that run beside this one."""
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(self._worker, [seats] * threads))
        return self._stop

    def _worker(self, seats: threading.Semaphore) -> None:
        try:
            while not self._is_over:
                is_last_look = not self._more_may_come()
                if unit := self._take():
                    with seats:
                        self._try(unit)
                elif is_last_look:
                    return
                elif self._ending.wait(_POLL_SECONDS):
                    self._end(StopReason.WALL)
        except BaseException:
            self._is_over = True
            raise

    def _take(self) -> U | None:
        with self._lock:
            unit = next((unit for unit in self._pending() if unit not in self._tried), None)
            if unit:
                self._tried.add(unit)
            return unit

    def _try(self, unit: U) -> None:
        try:
            if self._ending.is_set():
                raise Cancelled("The time is up.")
            if not self._is_over:
                self._do(unit)
                self._setbacks = 0
        except RecordingEnded:
            return
        except BudgetExhausted:
            self._end(StopReason.BUDGET)
        except Cancelled:
            self._end(StopReason.WALL)
        except ContextOverflow as error:
            self._say(str(error))
        except (ProviderError, ModelRefused) as error:
            self._say(str(error))
            self._setbacks += 1
            if self._setbacks >= _SETBACKS_IN_A_ROW:
                self._end(StopReason.REFUSED if isinstance(error, ModelRefused) else StopReason.PROVIDER)

    def _end(self, stop: StopReason) -> None:
        self._stop, self._is_over = self._stop or stop, True
