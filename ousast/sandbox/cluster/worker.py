"""What a Dask worker does for us. It keeps files by their hash, in a folder that Dask deletes when the worker ends."""

import os
import platform
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

from distributed import get_worker

from ousast.sandbox.job import MEGABYTE, Job, JobResult, KillReason
from ousast.sandbox.local import Sandbox
from ousast.storage import digest, write_atomically
from ousast.version import VERSION

_MOST_RESULT_BYTES = 256 * MEGABYTE
_UNUSED_SECONDS = 3600

_making_a_sandbox = Lock()

Listing = Mapping[str, str]
"""The hash of each file of a job's inputs, by its path in the job's folder."""


class RemoteResult(NamedTuple):
    result: JobResult
    files: dict[str, bytes]
    """What the job left in its folder."""


def make() -> str:
    """What must be the same here and on the coordinator, whose binaries run here."""
    return f"ousast {VERSION} on {platform.machine()}"


def prepare(isolated: bool) -> str:
    with TemporaryDirectory() as scratch:
        Sandbox(Path(scratch), isolated=isolated).check()
    return make()


def lacking(hashes: Iterable[str]) -> list[str]:
    """Those that it has count as used now, which keeps them from being deleted before the job starts."""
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
    _delete_unused(store, int(time.time() // _UNUSED_SECONDS))


def run(job: Job, listing: Listing, sandbox_name: str, isolated: bool) -> RemoteResult:
    sandbox, store = _sandbox(sandbox_name, isolated), _folder("store")
    with TemporaryDirectory(dir=_folder("inputs")) as inputs:
        for folder in {os.path.dirname(path) for path in listing} | (job.inputs.keys() - listing.keys()):
            os.makedirs(f"{inputs}/{folder}", exist_ok=True)
        for path, name in listing.items():
            os.link(f"{store}/{name}", f"{inputs}/{path}")
        here = job._replace(inputs={name: Path(inputs, name) for name in job.inputs})
        with sandbox.run(here, salvage=True) as result:
            return _outcome(result, {*job.inputs, *job.files})


def cancel(sandbox_name: str, isolated: bool) -> None:
    _sandbox(sandbox_name, isolated).cancel()


def _outcome(result: JobResult, given: set[str]) -> RemoteResult:
    files, room = {}, _MOST_RESULT_BYTES
    for name in _names(result):
        if name not in given:
            files[name] = result.read(name, room + 1) or b""
            if (room := room - len(files[name])) < 0:
                return RemoteResult(result._replace(stopped=KillReason.DISK), {})
    return RemoteResult(result, files)


def _names(result: JobResult) -> Iterator[str]:
    for parent, _, _ in os.walk(result.folder):
        folder = os.path.relpath(parent, result.folder)
        yield from (os.path.normpath(f"{folder}/{name}") for name in result.names(folder))


def _sandbox(name: str, isolated: bool) -> Sandbox:
    with _making_a_sandbox:
        return _remembered_sandbox(name, isolated)


@lru_cache
def _remembered_sandbox(_name: str, isolated: bool) -> Sandbox:
    return Sandbox(_folder("jobs"), isolated=isolated)


@lru_cache(maxsize=1)
def _delete_unused(store: Path, _period: int) -> None:
    for path in store.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                path.unlink()


def _folder(name: str) -> Path:
    folder = Path(get_worker().local_directory, "ousast", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
