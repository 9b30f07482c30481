"""The workers that a scheduler has just now, and which of their threads are free."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from ousast.errors import CannotRun
from ousast.sandbox.cluster import connection, worker
from ousast.sandbox.cluster.connection import PATIENCE_SECONDS
from ousast.sandbox.cluster.member import TICK_SECONDS, Failed, Member
from ousast.sandbox.cluster.tally import Tally
from ousast.sandbox.parallel import cores

_ROLL_CALL_SECONDS = 1
_REST_SECONDS = 300
_TRIED_AT_ONCE = 32


class Pool:
    """While it has no worker, this machine's cores stand in, so that a night is not lost with its cluster."""

    def __init__(self, address: str, *, isolated: bool) -> None:
        self.address = connection.checked_address(address)
        self.isolated = isolated
        self.tally = Tally()
        self._say: Callable[[str], None] | None = None
        self._news: dict[str, str] = {}
        """The last that was said of each address."""
        self._members: dict[str, Member] = {}
        self._busy_here = 0
        self._change = threading.Condition()
        self._closing = threading.Event()
        self._client = connection.connect(self.address)

    def check(self) -> None:
        """Raise CannotRun if there are workers and none will do. With none yet, some may be on their way."""
        self._call_the_roll()
        if self._members and not self._fit():
            raise CannotRun("\n".join(["No worker of the cluster can be used.", *self._news.values()]))

    def watch(self, say: Callable[[str], None]) -> None:
        """From now on, follow workers as they come and go."""
        self._say = say
        for news in self._news.values():
            say(news)
        self._report_strength()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._hang_up()

    def width(self) -> int:
        return sum(member.threads for member in self._fit()) or cores()

    @contextmanager
    def seat(self, tick: Callable[[], None], *, here: bool = False) -> Iterator[Member | None]:
        """Wait for a free thread of a worker. None stands for a core of this machine."""
        with self._change:
            while not (free := self._free(here)):
                self._change.wait(TICK_SECONDS)
                tick()
            self._occupy(member := free[0], 1)
        try:
            yield member
        finally:
            with self._change:
                self._occupy(member, -1)
                self._change.notify()

    def dismiss(self, member: Member, why: str) -> None:
        """Give it no work for a while. Its disk may be freed, or its libraries mended."""
        member.fit, member.next_trial = False, time.monotonic() + _REST_SECONDS
        self._report(member.address, f"The worker {member.address} is left out: {why}")

    def _fit(self) -> list[Member]:
        return [member for member in list(self._members.values()) if member.fit]

    def _free(self, here: bool) -> list[Member | None]:
        if here or not (fit := self._fit()):
            return [None] * (cores() - self._busy_here)
        return [*sorted((one for one in fit if one.busy < one.threads), key=lambda one: one.busy / one.threads)]

    def _occupy(self, member: Member | None, threads: int) -> None:
        if member:
            member.busy += threads
        else:
            self._busy_here += threads

    def _follow(self) -> None:
        while not self._closing.wait(_ROLL_CALL_SECONDS):
            try:
                self._call_the_roll()
                self._report_strength()
            except CannotRun as error:
                if self._closing.is_set():
                    return
                self._report(self.address, f"{error} This machine fuzzes until it is back.")
                self._keep(set())
                self._hang_up()
                with suppress(CannotRun):
                    self._client = connection.connect(self.address)

    def _call_the_roll(self) -> None:
        present = None
        with suppress(Exception):  # A client that is losing its scheduler raises several kinds.
            if self._client.status == "running":
                present = self._client.nthreads(callback_timeout=PATIENCE_SECONDS)
        if present is None:
            raise CannotRun(f"The scheduler at {self.address} does not answer.")
        self._keep(set(present))
        for address in present.keys() - self._members.keys():
            self._members[address] = Member(self._client, address, present[address])
        due = [one for one in self._members.values() if not one.fit and one.next_trial <= time.monotonic()]
        with ThreadPoolExecutor(_TRIED_AT_ONCE) as threads:
            list(threads.map(self._try_out, due))

    def _keep(self, addresses: set[str]) -> None:
        for address in self._members.keys() - addresses:
            member = self._members.pop(address)
            member.fit, member.gone = False, True

    def _try_out(self, member: Member) -> None:
        try:
            if not connection.is_safe(member.address):
                raise Failed("it listens beyond loopback without TLS")
            if (make := member.interrupt(partial(worker.prepare, self.isolated))) != worker.make():
                raise Failed(f"it has {make}, and needs {worker.make()}")
            member.fit = True
        except Failed as failure:
            self.dismiss(member, str(failure))

    def _report_strength(self) -> None:
        fit = len(self._fit())
        self._report(self.address, f"Workers in the cluster: {fit or 'none, so this machine fuzzes'}")

    def _report(self, address: str, news: str) -> None:
        is_new, self._news[address] = self._news.get(address) != news, news
        if is_new and self._say:
            self._say(news)

    def _hang_up(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=2)
