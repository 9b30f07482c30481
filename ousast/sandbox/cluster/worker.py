"""The functions that run on a Dask worker. They keep their files in a folder that Dask deletes when the worker ends.

The "store" is a folder that holds each received file under its hash. A "snapshot" is a copy of unchanging files, such
as a source tree or its dependencies. It is built from the store once, and then serves many jobs.
"""

import os
import platform
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

from distributed import get_worker

from ousast.sandbox.cluster import interpreters
from ousast.sandbox.cluster.interpreters import Interpreter
from ousast.sandbox.job import MEGABYTE, Job, JobResult, KillReason
from ousast.sandbox.local import Sandbox, remove
from ousast.storage import digest, write_atomically
from ousast.version import VERSION

_MOST_RESULT_BYTES = 256 * MEGABYTE
_UNUSED_SECONDS = 3600

_making_a_sandbox = Lock()


class InputListing(NamedTuple):
    """A listing describes files and folders by their relative paths, without their content."""

    folders: list[str]
    files: dict[str, str]
    """The hash of each file."""
    links: dict[str, str]
    """The path that each symbolic link points to."""
    attributes: dict[str, tuple[int, int]]
    """Each file's mode and modification time, listed only for inputs that never change.

    The time is kept because Python checks its compiled files against it.
    """


class Installation(NamedTuple):
    """Says which of the worker's programs is to be the interpreter in a folder that was copied to the worker."""

    prefix: str
    """The name of the copied folder, such as a virtual environment, whose `bin/` gets a link to the interpreter."""
    wanted: Interpreter
    program: str


class RemoteJob(NamedTuple):
    """A job whose paths are those of the worker."""

    job: Job
    listing: InputListing
    """The inputs that are not yet in `job`. The worker makes them from the files that it has received."""
    outputs: Sequence[str]
    """The files and folders to send back."""


class RemoteResult(NamedTuple):
    """A job's result with the files that it left. Links and special files are never sent back."""

    result: JobResult
    folders: list[str]
    files: dict[str, bytes]
    executables: list[str]


def platform_name() -> str:
    """Return ousast's version and the processor type.

    A worker's must equal those of the machine that sends it binaries.
    """
    return f"ousast {VERSION} on {platform.machine()}"


def prepare(isolated: bool) -> str:
    """Check that the sandbox starts on this worker, and return the worker's `platform_name`."""
    with TemporaryDirectory() as scratch:
        Sandbox(Path(scratch), isolated=isolated).check()
    return platform_name()


def find_interpreter(wanted: Interpreter, isolated: bool) -> str | None:
    return interpreters.find(Sandbox(_folder("jobs"), isolated=isolated), wanted)


def absent_paths(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not os.path.exists(path)]


def lacking(hashes: Iterable[str]) -> list[str]:
    """Return the hashes of the files that this worker has not received.

    The files that it has are marked as used, so that they are not deleted before the job starts.
    """
    store, absent = _folder("store"), []
    for name in hashes:
        try:
            os.utime(f"{store}/{name}")
        except FileNotFoundError:
            absent.append(name)
    return absent


def receive(contents: Sequence[bytes]) -> None:
    store = _folder("store")
    for content in contents:
        write_atomically(path := store / digest(content), content)
        path.chmod(0o555)
    _delete_unused(store.parent, int(time.time() // _UNUSED_SECONDS))


def find_snapshot(key: str) -> str | None:
    """Return the path of the worker's copy of the folders with this key, or None. Mark the copy as recently used."""
    with suppress(FileNotFoundError):
        os.utime(path := _folder("snapshots") / key)
        return str(path)
    return None


def build_snapshot(key: str, listing: InputListing, installation: Installation | None) -> str:
    snapshot = _folder("snapshots") / key
    with TemporaryDirectory(dir=_folder("inputs")) as scratch:
        _lay_out(listing, draft := Path(scratch, key))
        if installation:
            interpreters.install(draft / installation.prefix, installation.wanted, installation.program)
        try:
            draft.rename(snapshot)
        except OSError:
            if not snapshot.exists():  # Another audit may have built the same snapshot meanwhile.
                raise
    return str(snapshot)


def run(remote: RemoteJob, sandbox_name: str, isolated: bool) -> RemoteResult:
    with TemporaryDirectory(dir=_folder("inputs")) as inputs:
        _lay_out(remote.listing, Path(inputs))
        job = remote.job._replace(inputs={**remote.job.inputs, **{path.name: path for path in Path(inputs).iterdir()}})
        with _sandbox(sandbox_name, isolated).run(job, salvage=True) as result:
            return _collect(result, remote.outputs, given={*job.inputs, *job.files})


def cancel(sandbox_name: str, isolated: bool) -> None:
    _sandbox(sandbox_name, isolated).cancel()


def _lay_out(listing: InputListing, root: Path) -> None:
    store = _folder("store")
    for folder in ("", *listing.folders):
        os.makedirs(f"{root}/{folder}", exist_ok=True)
    for path, name in listing.files.items():
        if path in listing.attributes:
            mode, modified = listing.attributes[path]
            shutil.copyfile(f"{store}/{name}", f"{root}/{path}")
            os.chmod(f"{root}/{path}", mode)
            os.utime(f"{root}/{path}", (modified, modified))
        else:
            os.link(f"{store}/{name}", f"{root}/{path}")
    for path, target in listing.links.items():
        os.symlink(target, f"{root}/{path}")


def _collect(result: JobResult, outputs: Sequence[str], given: set[str]) -> RemoteResult:
    collected, room = RemoteResult(result, [], {}, []), _MOST_RESULT_BYTES
    for name, path in _left_by(result, outputs):
        if name in given:
            continue
        if path.is_dir():
            collected.folders.append(name)
            continue
        collected.files[name] = result.read(name, room + 1) or b""
        if os.access(path, os.X_OK):
            collected.executables.append(name)
        if (room := room - len(collected.files[name])) < 0:
            return RemoteResult(result._replace(stopped=KillReason.DISK), [], {}, [])
    return collected


def _left_by(result: JobResult, outputs: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each regular file and folder that the job left at or below the names in `outputs`."""
    waiting = list(outputs)
    while waiting:
        if path := result.path(name := waiting.pop()):
            if path.is_dir():
                waiting += (os.path.normpath(f"{name}/{child}") for child in os.listdir(path))
            if name != "." and (path.is_dir() or path.is_file()):
                yield name, path


def _sandbox(name: str, isolated: bool) -> Sandbox:
    with _making_a_sandbox:
        return _remembered_sandbox(name, isolated)


@lru_cache
def _remembered_sandbox(_name: str, isolated: bool) -> Sandbox:
    return Sandbox(_folder("jobs"), isolated=isolated)


@lru_cache(maxsize=1)
def _delete_unused(home: Path, _period: int) -> None:
    """Delete the received files and folders that no job has used lately.

    `lru_cache` makes this run once per `_period`.
    """
    for path in (*home.glob("store/*"), *home.glob("snapshots/*")):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime >= time.time() - _UNUSED_SECONDS:
                continue
            if path.is_dir():
                remove(path.rename(path.with_name(os.urandom(8).hex())))  # No job may find half a snapshot.
            else:
                path.unlink()


def _folder(name: str) -> Path:
    folder = Path(get_worker().local_directory, "ousast", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
