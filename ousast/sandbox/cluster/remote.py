"""A sandbox that runs its jobs on a cluster's workers. Their results are as untrusted as those of local jobs."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

from ousast.errors import Cancelled
from ousast.sandbox.cluster import interpreters, worker
from ousast.sandbox.cluster.connection import RemoteWorker, WorkerFailed
from ousast.sandbox.cluster.interpreters import Interpreter
from ousast.sandbox.cluster.pool import Pool
from ousast.sandbox.cluster.transfer import CannotTravel, Transfer, WorkerLacks
from ousast.sandbox.job import Job, JobResult
from ousast.sandbox.local import Sandbox

_NATIVE = "native"
"""The name of the runner for C and C++. Its jobs run on a worker without a toolchain, so they set no `portable`."""
_SALVAGE_SECONDS = 3
_MOST_WORKERS_TRIED = 2
"""A job is tried on at most this many workers, so that a job which kills its worker cannot kill them all."""
_LONGEST_PATH = 1024
_LOADER_COMPLAINT = re.compile(r"\A\S+: (error while loading shared libraries|\S+: version `\S+' not found).*")


class RemoteSandbox(Sandbox):
    """Runs jobs on a cluster's workers. A job with `programs` or `folders` runs locally, unless it sets `portable`."""

    def __init__(self, scratch: Path, pool: Pool) -> None:
        super().__init__(scratch, isolated=pool.isolated)
        self._pool = pool
        self._name = os.urandom(8).hex()
        self._interpreters: dict[tuple[str, ...], Interpreter] = {}
        self._describing = Lock()

    def width(self) -> int:
        return self._pool.width()

    @contextmanager
    def run(self, job: Job, *, salvage: bool = False) -> Iterator[JobResult]:
        """Run a job and yield its result. A job that sets `portable` and fails on a worker runs again on this machine.

        That way, a fault of the worker is never blamed on the target.
        """
        portable, tally = job.portable, self._pool.tally
        with super().run(job, salvage=salvage) as result:
            if not (result.worker and portable) or portable.has_worked(result):
                if result.worker:
                    tally.jobs[result.worker] += 1
                    tally.by_runner[portable.runner if portable else _NATIVE] += 1
                yield result
                return
        tally.lost += 1
        with super().run(job._replace(portable=None), salvage=salvage) as again:
            if portable.has_worked(again):
                why = "a job that works on this machine failed there, so it may lack a library"
                self._pool.excuse(result.worker, portable.runner, why)
            yield again

    def _execute(self, job: Job, folder: Path) -> JobResult:
        runner = job.portable.runner if job.portable else _NATIVE
        stays_here = bool(job.programs or job.folders) and not job.portable
        interpreter, losses = self._interpreter_of(job), 0
        while True:
            here = stays_here or losses == _MOST_WORKERS_TRIED
            with self._pool.reserve(runner, self.raise_if_cancelled, here=here) as chosen:
                if not chosen:
                    return super()._execute(job, folder)
                try:
                    return _unpack(self._run_on(chosen, job, interpreter), job, folder)._replace(worker=chosen.address)
                except CannotTravel as why:
                    self._pool.report(runner, f"A {runner} job runs on this machine, not on the cluster: {why}.")
                    stays_here = True
                except WorkerLacks as why:
                    self._pool.excuse(chosen.address, runner, str(why))
                except WorkerFailed as failure:
                    self._pool.dismiss(chosen, str(failure))
                    self._pool.tally.lost += 1
                    losses += 1
            self.raise_if_cancelled()

    def _interpreter_of(self, job: Job) -> Interpreter | None:
        if not (job.portable and job.portable.interpreter):
            return None
        with self._describing:
            if (key := (job.portable.interpreter, *job.programs)) not in self._interpreters:
                self._interpreters[key] = interpreters.describe(self, job, job.portable.interpreter)
            return self._interpreters[key]

    def _run_on(self, chosen: RemoteWorker, job: Job, interpreter: Interpreter | None) -> worker.RemoteResult:
        transfer = Transfer(chosen, self._pool.inventory, self._pool.tally, self.isolated, self.raise_if_cancelled)
        with chosen.sending:
            remote_job = transfer.send(job, interpreter)
        call = partial(worker.run, remote_job, self._name, self.isolated)
        answer = chosen.ask(call, self._pass_on_cancelling(chosen), job.limits.seconds)
        if module := interpreter and interpreters.lacking_module(answer.result):
            raise WorkerLacks(f"its Python lacks the module {module}")
        if complaint := not (job.portable or answer.result.ok) and _LOADER_COMPLAINT.match(answer.result.output):
            raise WorkerFailed(f"it cannot load what was built here: {complaint[0]}")
        return answer

    def _pass_on_cancelling(self, chosen: RemoteWorker) -> Callable[[], None]:
        """Return a function to call while waiting for the worker.

        Once this sandbox is cancelled, that function cancels its jobs on the worker. It gives them a few seconds to
        return their files, and then raises Cancelled.
        """
        told: float | None = None

        def tick() -> None:
            nonlocal told
            if self.cancelled and told is None:
                told = time.monotonic()
                chosen.interrupt(partial(worker.cancel, self._name, self.isolated))
            if told is not None and time.monotonic() > told + _SALVAGE_SECONDS:
                raise Cancelled("Stopped.")

        return tick


def _unpack(answer: worker.RemoteResult, job: Job, folder: Path) -> JobResult:
    """Write the files that a worker sent back into the job's folder, and return the job's result.

    A file is dropped if its path leads out of that folder, or into one of the job's inputs.
    """

    def is_safe(name: str) -> bool:
        parts = name.split("/")
        is_plain = {"", ".", ".."}.isdisjoint(parts) and len(os.fsencode(name)) <= _LONGEST_PATH
        return is_plain and parts[0] not in job.inputs

    for name in filter(is_safe, {*answer.folders, *map(os.path.dirname, answer.files)}):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in filter(is_safe, answer.files):
        (folder / name).write_bytes(answer.files[name])
    for name in filter(is_safe, answer.executables):
        (folder / name).chmod(0o755)
    return answer.result._replace(folder=folder)
