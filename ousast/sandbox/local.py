"""Runs jobs on this machine."""

import errno
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ousast.errors import Cancelled, CannotRun
from ousast.sandbox import bubblewrap
from ousast.sandbox.job import MEGABYTE, Job, JobResult, KillReason, Limits
from ousast.sandbox.parallel import cores
from ousast.sandbox.toolchain import locate
from ousast.storage import LEAST_ROOM, abandoned_folders, claimed_folder, require_room

_TICK_SECONDS = 0.1
_DRAIN_SECONDS = 0.5  # The time in which killed processes can close the pipe of their output.
_DISK_CHECK_SECONDS = 1.0
_THREADS_PER_PROCESS = 8
_PLENTY_OF_ROOM = 1024 * MEGABYTE


class Sandbox:
    """A sandbox runs each job in a new folder under `scratch`.

    If `isolated` is false, jobs run without bubblewrap. They still have their limits, and inherit no environment
    variables.
    """

    def __init__(self, scratch: Path, *, isolated: bool = True) -> None:
        self.scratch = scratch
        self.isolated = isolated
        self.cancelled = False
        self._groups: set[int] = set()

    def cancel(self) -> None:
        """Kill the running jobs and refuse new ones. This is safe to call in a signal handler."""
        self.cancelled = True

    def width(self) -> int:
        """Return the number of jobs that can run side by side at full speed."""
        return cores()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled("Stopped.")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Suspend the running jobs during the block. The loop that watches a job also resumes it, at its next check."""
        groups = list(self._groups)
        _signal(groups, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(groups, signal.SIGCONT)

    def check(self) -> None:
        """Raise CannotRun if no job can start on this machine. The message says how to repair the sandbox."""
        with self.run(Job(["true"])) as result:
            if not result.ok:
                raise CannotRun(f"The sandbox cannot start: {result.complaint}\n{bubblewrap.REMEDY}")

    def abandoned(self) -> Iterator[Path]:
        """Yield the folders of jobs whose ousast process was killed."""
        return abandoned_folders(self.scratch, "*" + "[0-9a-f]" * 12)

    def sweep(self) -> None:
        for folder in self.abandoned():
            remove(folder)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """Yield a folder that is deleted after the block, or by a later `sweep` if this process is killed."""
        with claimed_folder(self.scratch) as folder:
            try:
                yield folder
            finally:
                remove(folder)

    @contextmanager
    def run(self, job: Job, *, salvage: bool = False) -> Iterator[JobResult]:
        """Run a job and yield its result. The job's files are deleted when the `with` block ends.

        If the job is cancelled, this raises Cancelled. With `salvage`, it yields the unfinished job's result instead.
        """
        self.raise_if_cancelled()
        with self.scratch_folder() as folder:
            require_room(folder)
            self._write_files(job, folder)
            result = self._execute(job, folder)
            if result.stopped is KillReason.CANCELLED and not salvage:
                raise Cancelled("Stopped.")
            _require_that_it_had_room(result)
            yield result

    def _write_files(self, job: Job, folder: Path) -> None:
        for name, content in job.files.items():
            path = folder / name
            if "/" in name:
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if name.startswith("bin/"):
                path.chmod(0o755)
        if not self.isolated:
            for name, source in job.inputs.items():
                (folder / name).symlink_to(source)

    def _execute(self, job: Job, folder: Path) -> JobResult:
        seen_as = bubblewrap.JOB_FOLDER if self.isolated else str(folder)
        command = [_prlimit(), "--core=0", f"--fsize={job.limits.disk_mb * MEGABYTE}"]
        if self.isolated:
            # The kernel counts processes per user namespace, so this limit suits only a job that has its own.
            command.append(f"--nproc={job.limits.processes * _THREADS_PER_PROCESS}")
            command[:0] = [locate("bwrap"), *bubblewrap.arguments(job, folder), "--"]
        path = [f"{seen_as}/bin", *map(os.path.dirname, job.programs), "/usr/local/bin", "/usr/bin", "/bin"]
        env = {"PATH": ":".join(dict.fromkeys(path)), "HOME": seen_as, "TMPDIR": seen_as, "LC_ALL": "C.UTF-8"}
        started = time.monotonic()
        with subprocess.Popen(
            [*command, "--", *job.command],
            cwd=folder,
            env={**env, **job.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # This also keeps the job from typing into the user's terminal.
        ) as process:
            output = _Output(process, job.limits.output_bytes)
            self._groups.add(process.pid)
            try:
                stopped = self._watch(process, output, job.limits, folder)
            finally:
                self._groups.remove(process.pid)
                _kill(process)
            output.collect(_DRAIN_SECONDS)
        return JobResult(process.returncode, stopped, output.text(), time.monotonic() - started, folder, seen_as)

    def _watch(
        self, process: subprocess.Popen[bytes], output: "_Output", limits: Limits, folder: Path
    ) -> KillReason | None:
        started = disk_checked = time.monotonic()
        while True:
            if not output.collect(_TICK_SECONDS):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
            if process.poll() is not None:
                return None
            if self.cancelled:
                return KillReason.CANCELLED
            if time.monotonic() - started > limits.seconds:
                return KillReason.TIME
            _signal([process.pid], signal.SIGCONT)
            from ousast.sandbox import watchdog  # Most jobs end before psutil would have loaded.

            stop = watchdog.exceeded(process.pid, limits)
            if not stop and time.monotonic() - disk_checked > _DISK_CHECK_SECONDS:
                stop = watchdog.disk_exceeded(folder, limits)
                disk_checked = time.monotonic()
            if stop:
                return stop


class _Output:
    """A buffer that keeps the start and the end of what a process prints, and drops the middle."""

    def __init__(self, process: subprocess.Popen[bytes], kept: int) -> None:
        assert process.stdout
        self._pipe = process.stdout.fileno()
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        self._kept = kept
        self._head = self._tail = b""
        self._total = 0

    def collect(self, seconds: float) -> bool:
        """Read output for this many seconds. Return False as soon as every writer has closed the pipe."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and self._poll.poll(left * 1000):
            chunk = os.read(self._pipe, 65_536)
            if not chunk:
                return False
            self._total += len(chunk)
            room = self._kept - len(self._head)
            self._head += chunk[:room]
            self._tail = (self._tail + chunk[room:][-self._kept :])[-self._kept :]
        return True

    def text(self) -> str:
        cut = self._total - len(self._head) - len(self._tail)
        gap = f"\n[{cut} bytes left out]\n".encode() if cut else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def _require_that_it_had_room(result: JobResult) -> None:
    """Raise OSError if the job may have failed because the disk was full.

    On a full disk a source seems not to compile and a crash leaves no report, and either result would be cached. A tool
    that fails may delete what it wrote and so free some space. So if the job's output complains of a full disk, far
    more space must be free.
    """
    complained = not result.ok and os.strerror(errno.ENOSPC) in result.output
    require_room(result.folder, _PLENTY_OF_ROOM if complained else LEAST_ROOM)


@cache
def _prlimit() -> str:
    """Return the path of prlimit with links resolved, since a link on the user's PATH is not visible in the sandbox."""
    return os.path.realpath(locate("prlimit"))


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        from ousast.sandbox import watchdog

        # Without a PID namespace, the processes that left the group must be found one by one.
        for child in watchdog.descendants(process.pid):
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
    _signal([process.pid], signal.SIGKILL)


def _signal(groups: list[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, number)


def remove(folder: Path) -> None:
    """Delete a job's folder, even if the job made it unreadable or very deep. Links are not followed."""
    if folder.is_symlink():
        folder.unlink(missing_ok=True)
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwx", "--", folder], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", "--", folder], stderr=subprocess.DEVNULL)
