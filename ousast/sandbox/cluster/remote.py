"""A sandbox whose jobs run on workers. Their results look the same as those of a job that ran here."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ousast.errors import Cancelled
from ousast.sandbox.cluster import worker
from ousast.sandbox.cluster.inventory import Inventory, source_of
from ousast.sandbox.cluster.member import Failed, Member
from ousast.sandbox.cluster.pool import Pool
from ousast.sandbox.job import MEGABYTE, Job, JobResult
from ousast.sandbox.local import Sandbox

_PARCEL_BYTES = 16 * MEGABYTE
_SALVAGE_SECONDS = 3
_WORKERS_TRIED = 2
"""A job that ends its worker must not end them all."""
_LOADER_COMPLAINT = re.compile(r"\A\S+: (error while loading shared libraries|\S+: version `\S+' not found).*")


class RemoteSandbox(Sandbox):
    def __init__(self, scratch: Path, pool: Pool) -> None:
        super().__init__(scratch, isolated=pool.isolated)
        self._pool = pool
        self._name = os.urandom(8).hex()
        self._inventory = Inventory()

    def width(self) -> int:
        return self._pool.width()

    def _execute(self, job: Job, folder: Path) -> JobResult:
        needs_our_tools, losses = bool(job.programs or job.folders), 0
        while True:
            with self._pool.seat(self.raise_if_cancelled, here=needs_our_tools or losses == _WORKERS_TRIED) as member:
                if not member:
                    return super()._execute(job, folder)
                try:
                    return _unpack(self._run_on(member, job), folder)
                except Failed as failure:
                    self._pool.dismiss(member, str(failure))
                    self._pool.tally.lost += 1
                    losses += 1
            self.raise_if_cancelled()

    def _run_on(self, member: Member, job: Job) -> worker.RemoteResult:
        with member.stocking:
            listing = self._stock(member, job)
        # A worker learns the names of the inputs, and not where they lie here.
        order = job._replace(inputs=dict.fromkeys(job.inputs, Path()))
        call = partial(worker.run, order, listing, self._name, self.isolated)
        outcome = member.ask(call, self._pass_on_cancelling(member), job.limits.seconds)
        if complaint := not outcome.result.ok and _LOADER_COMPLAINT.match(outcome.result.output):
            raise Failed(f"it cannot load what was built here: {complaint[0]}")
        self._pool.tally.jobs[member.address] += 1
        return outcome

    def _stock(self, member: Member, job: Job) -> worker.Listing:
        """Send what the worker lacks. A file that was deleted in the meantime is left out of the listing."""
        listing = self._inventory.listing(job.inputs)
        paths = {key: path for path, key in listing.items()}
        lacking = set(member.ask(partial(worker.lacking, list(paths)), self.raise_if_cancelled))
        parcel, size = [], 0
        for key in list(lacking):
            with suppress(FileNotFoundError):
                parcel.append(source_of(paths[key], job.inputs).read_bytes())
                size += len(parcel[-1])
                lacking.remove(key)
            if size > _PARCEL_BYTES:
                self._send(member, parcel)
                parcel, size = [], 0
        if parcel:
            self._send(member, parcel)
        return {path: key for path, key in listing.items() if key not in lacking}

    def _send(self, member: Member, parcel: list[bytes]) -> None:
        member.ask(partial(worker.receive, parcel), self.raise_if_cancelled)
        self._pool.tally.bytes_sent += sum(map(len, parcel))

    def _pass_on_cancelling(self, member: Member) -> Callable[[], None]:
        """A cancelled job is given a moment to hand in what it has."""
        told: float | None = None

        def tick() -> None:
            nonlocal told
            if self.cancelled and told is None:
                told = time.monotonic()
                member.interrupt(partial(worker.cancel, self._name, self.isolated))
            if told is not None and time.monotonic() > told + _SALVAGE_SECONDS:
                raise Cancelled("Stopped.")

        return tick


def _unpack(outcome: worker.RemoteResult, folder: Path) -> JobResult:
    for name, content in outcome.files.items():
        path = folder / name
        if "/" in name:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return outcome.result._replace(folder=folder)
