"""Defines a job (a command, what it may read, and its limits) and a job's result."""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

MEGABYTE = 1 << 20


class Limits(NamedTuple):
    seconds: float = 60
    memory_mb: int = 2560
    """The limit on the resident memory of all the job's processes together."""
    processes: int = 128
    disk_mb: int = 1024
    output_bytes: int = 16_384
    """The number of bytes that are kept from the start of the job's output, and again from its end."""


class KillReason(StrEnum):
    """Why a job was killed."""

    TIME = "time"
    MEMORY = "memory"
    PROCESSES = "processes"
    DISK = "disk"
    CANCELLED = "cancelled"


class JobResult(NamedTuple):
    """The result of a job. The job may have planted links or pipes, so only its regular files are ever read."""

    status: int
    stopped: KillReason | None
    output: str
    seconds: float
    folder: Path
    seen_as: str
    """The absolute path of the job's folder, as the job saw it."""
    worker: str = ""
    """The address of the cluster's worker that ran the job. It is empty if this machine did."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.stopped is None

    @property
    def complaint(self) -> str:
        """The last lines of the job's output, to quote in an error message."""
        lines = [line[:200] for line in self.output.strip().splitlines()[-12:]]
        return "\n".join([*lines, f"(stopped at its {self.stopped} limit)"] if self.stopped else lines)

    def read(self, name: str, most: int = 64 * MEGABYTE) -> bytes | None:
        path = self.path(name)
        if path is None or not stat.S_ISREG(path.lstat().st_mode):
            return None
        with path.open("rb") as file:
            return file.read(min(most, path.stat().st_size))

    def names(self, subfolder: str = ".") -> list[str]:
        """Return the sorted names of the regular files in a subfolder."""
        folder = self.path(subfolder)
        if folder is None or not folder.is_dir():
            return []
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in entries if entry.is_file(follow_symlinks=False))

    def keep(self, name: str, destination: Path) -> bool:
        """Move the file or folder `name` out of the job's folder, which will be deleted. Return whether it existed."""
        if path := self.path(name):
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.replace(destination)
        return path is not None

    def path(self, name: str) -> Path | None:
        """Return the path of `name` in the job's folder, or None if it is missing or its path goes through a link."""
        path = self.folder
        for part in Path(name).parts:
            path /= part
            if os.path.islink(path) or not os.access(path, os.R_OK):
                return None
        return path


class Portable(NamedTuple):
    """The facts that let a job run on a cluster's worker even though it uses `programs` or `folders` of this machine.

    Such a job must start its programs through the PATH. It may name one of its `folders` only as the whole value of a
    variable in `env`, so that the worker's path can be put in its place.
    """

    runner: str
    interpreter: str
    """The command of the job's interpreter, such as `python3`.

    A worker uses its own interpreter, and is sent the job's `folders`. If this field is empty, the job runs on a worker
    without its `programs` and `folders`.
    """
    fixed_inputs: Sequence[str]
    """The names of the inputs that never change. A worker keeps these ready for later jobs."""
    outputs: Sequence[str]
    """The files and folders that the worker sends back when the job ends."""
    has_worked: Callable[[JobResult], bool]
    """This function tells whether the job did its work. A job that failed on a worker runs again on this machine."""


class Job(NamedTuple):
    """A command to run in the sandbox. It starts in a new folder of its own, and names its files by relative paths."""

    command: Sequence[str]
    inputs: Mapping[str, Path] = {}
    """The files and folders that appear, read-only, under these names in the job's folder."""
    files: Mapping[str, bytes] = {}
    """Small files that are written into the folder first. Files under `bin/` become commands on the job's PATH."""
    env: Mapping[str, str] = {}
    programs: Sequence[str] = ()
    """The absolute paths of the job's tools. Naming a tool makes it visible even if it lies outside /usr."""
    limits: Limits = Limits()
    folders: Sequence[str] = ()
    """Folders of toolchains and dependencies, which the job sees read-only at their own absolute paths."""
    portable: Portable | None = None
    """How to run the job on a cluster's worker. If this is None, a job with `programs` or `folders` runs locally."""
