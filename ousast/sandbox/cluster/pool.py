"""Tracks the workers that a scheduler has, and hands out their free threads."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from ousast.errors import CannotRun
from ousast.sandbox.cluster import connection, worker
from ousast.sandbox.cluster.connection import PATIENCE_SECONDS, TICK_SECONDS, RemoteWorker, WorkerFailed
from ousast.sandbox.cluster.tally import Tally
from ousast.sandbox.cluster.transfer import Inventory
from ousast.sandbox.parallel import cores

_REFRESH_SECONDS = 1
_REST_SECONDS = 300
_CHECKED_AT_ONCE = 32


class Pool:
    """The workers of one Dask cluster, and how many threads of each are busy.

    If no worker is usable for a job, the job runs on this machine. So an audit goes on even if its cluster is lost.
    """

    def __init__(self, address: str, *, isolated: bool) -> None:
        self.address = connection.checked_address(address)
        self.isolated = isolated
        self.tally = Tally()
        self.inventory = Inventory()
        self._say: Callable[[str], None] | None = None
        self._news: dict[str, str] = {}
        """The latest message on each subject, so that no message is repeated."""
        self._workers: dict[str, RemoteWorker] = {}
        self._busy_here = 0
        self._change = threading.Condition()
        self._closing = threading.Event()
        self._client = connection.connect(self.address)

    def check(self) -> None:
        """Raise CannotRun if the cluster has workers and none is usable. An empty cluster may still be starting."""
        self._refresh()
        if self._workers and not self._usable():
            raise CannotRun("\n".join(["No worker of the cluster can be used.", *self._news.values()]))

    def watch(self, say: Callable[[str], None]) -> None:
        """Start following the workers as they join and leave, and report each change through `say`."""
        self._say = say
        for news in self._news.values():
            say(news)
        self._report_size()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._disconnect()

    def width(self) -> int:
        return sum(remote.threads for remote in self._usable()) or cores()

    @contextmanager
    def reserve(self, runner: str, tick: Callable[[], None], *, here: bool = False) -> Iterator[RemoteWorker | None]:
        """Wait until a worker can take a job of this runner, hold one of its threads, and yield the worker.

        If the job is to run on this machine, hold a core here and yield None.
        """
        with self._change:
            while not (free := self._free(runner, here)):
                self._change.wait(TICK_SECONDS)
                tick()
            self._occupy(remote := free[0], 1)
        try:
            yield remote
        finally:
            with self._change:
                self._occupy(remote, -1)
                self._change.notify()

    def dismiss(self, remote: RemoteWorker, why: str) -> None:
        """Give this worker no jobs for a while. Someone may free its disk or install its libraries meanwhile."""
        remote.is_usable, remote.next_check = False, time.monotonic() + _REST_SECONDS
        self.report(remote.address, f"The worker {remote.address} is left out: {why}")

    def excuse(self, address: str, runner: str, why: str) -> None:
        """Give this worker none of one runner's jobs for a while."""
        if remote := self._workers.get(address):
            remote.excused_until[runner] = time.monotonic() + _REST_SECONDS
        news = f"The worker {address} gets no {runner} jobs: {why}. They run on other workers, or on this machine."
        self.report(f"{address} {runner}", news)

    def report(self, subject: str, news: str) -> None:
        """Show `news` to the user, unless it repeats the last message on this `subject`."""
        is_new, self._news[subject] = self._news.get(subject) != news, news
        if is_new and self._say:
            self._say(news)

    def _usable(self) -> list[RemoteWorker]:
        return [remote for remote in list(self._workers.values()) if remote.is_usable]

    def _free(self, runner: str, here: bool) -> list[RemoteWorker | None]:
        able = [one for one in self._usable() if one.excused_until.get(runner, 0) <= time.monotonic()]
        if here or not able:
            return [None] * (cores() - self._busy_here)
        return [*sorted((one for one in able if one.busy < one.threads), key=lambda one: one.busy / one.threads)]

    def _occupy(self, remote: RemoteWorker | None, threads: int) -> None:
        if remote:
            remote.busy += threads
        else:
            self._busy_here += threads

    def _follow(self) -> None:
        while not self._closing.wait(_REFRESH_SECONDS):
            try:
                self._refresh()
                self._report_size()
            except CannotRun as error:
                if self._closing.is_set():
                    return
                self.report(self.address, f"{error} This machine fuzzes until it is back.")
                self._drop_all_but(set())
                self._disconnect()
                with suppress(CannotRun):
                    self._client = connection.connect(self.address)

    def _refresh(self) -> None:
        present = None
        with suppress(Exception):  # A client that is losing its scheduler raises several kinds.
            if self._client.status == "running":
                present = self._client.nthreads(callback_timeout=PATIENCE_SECONDS)
        if present is None:
            raise CannotRun(f"The scheduler at {self.address} does not answer.")
        self._drop_all_but(set(present))
        for address in present.keys() - self._workers.keys():
            self._workers[address] = RemoteWorker(self._client, address, present[address])
        due = [one for one in self._workers.values() if not one.is_usable and one.next_check <= time.monotonic()]
        with ThreadPoolExecutor(_CHECKED_AT_ONCE) as threads:
            list(threads.map(self._check_worker, due))

    def _drop_all_but(self, addresses: set[str]) -> None:
        for address in self._workers.keys() - addresses:
            remote = self._workers.pop(address)
            remote.is_usable, remote.is_gone = False, True

    def _check_worker(self, remote: RemoteWorker) -> None:
        try:
            if not connection.is_safe(remote.address):
                raise WorkerFailed("it listens beyond loopback without TLS")
            if (theirs := remote.interrupt(partial(worker.prepare, self.isolated))) != worker.platform_name():
                raise WorkerFailed(f"it has {theirs}, and needs {worker.platform_name()}")
            remote.is_usable = True
        except WorkerFailed as failure:
            self.dismiss(remote, str(failure))

    def _report_size(self) -> None:
        usable = len(self._usable())
        self.report(self.address, f"Workers in the cluster: {usable or 'none, so this machine fuzzes'}")

    def _disconnect(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=2)
