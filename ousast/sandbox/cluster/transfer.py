"""Sends a job's inputs, dependencies and settings to a worker, leaving out what the worker already has.

A symbolic link is sent as a link and is never followed, so a worker gets no file that the job could not read here.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from ousast.sandbox import bubblewrap
from ousast.sandbox.cluster import interpreters, worker
from ousast.sandbox.cluster.connection import RemoteWorker
from ousast.sandbox.cluster.interpreters import Interpreter
from ousast.sandbox.cluster.tally import Tally
from ousast.sandbox.cluster.worker import InputListing, Installation, RemoteJob
from ousast.sandbox.job import MEGABYTE, Job
from ousast.storage import digest

_PARCEL_BYTES = 16 * MEGABYTE
_LARGEST_SNAPSHOT_MB = 4096
_LARGEST_FILE_MB = 512
"""The largest file that is sent to a worker.

Each file is one message, which every machine on its way holds in memory.
"""

_Stamp = tuple[int, int, int]


class WorkerLacks(Exception):
    """This worker lacks something that the jobs of one runner need. It can still run other jobs."""


class CannotTravel(Exception):
    """The job cannot be sent to any worker, so it must run on this machine."""


class Inventory:
    """The inventory lists files on this machine, and hashes a file again only after it has changed."""

    def __init__(self) -> None:
        self._hashes: dict[Path, dict[_Stamp, str]] = {}
        self._snapshots: dict[frozenset[tuple[str, Path]], tuple[str, InputListing] | str] = {}
        """For each set of unchanging folders, a hash and a listing of their files, or why they cannot be sent."""
        self._listing_a_snapshot = Lock()

    def listing(self, roots: Mapping[str, Path], tick: Callable[[], None], *, attributes: bool = False) -> InputListing:
        listing = InputListing([], {}, {}, {})
        for name, root in roots.items():
            before, now = self._hashes.get(root, {}), {}
            for path, status in _walk(str(root)):
                tick()
                listed = name + path.removeprefix(str(root))
                with suppress(FileNotFoundError, PermissionError):  # Other jobs may prune a corpus meanwhile.
                    if stat.S_ISDIR(status.st_mode):
                        listing.folders.append(listed)
                    elif stat.S_ISLNK(status.st_mode):
                        listing.links[listed] = _link_target(path, root)
                    elif stat.S_ISREG(status.st_mode):
                        stamp = status.st_ino, status.st_size, status.st_ctime_ns
                        listing.files[listed] = now[stamp] = before.get(stamp) or digest(Path(path).read_bytes())
                        if attributes:
                            listing.attributes[listed] = status.st_mode & 0o777 | 0o400, int(status.st_mtime)
            self._hashes[root] = now
        return listing

    def snapshot(self, roots: Mapping[str, Path], tick: Callable[[], None]) -> tuple[str, InputListing]:
        """Return a hash and a listing of the files in `roots`, which are folders that never change.

        They may be large, so they are walked only once.
        """
        with self._listing_a_snapshot:
            if (known := frozenset(roots.items())) not in self._snapshots:
                if why := _why_too_large(roots):
                    self._snapshots[known] = why
                else:
                    listing = self.listing(roots, tick, attributes=True)
                    self._snapshots[known] = digest(ascii(listing)), listing
            found = self._snapshots[known]
        if isinstance(found, str):
            raise CannotTravel(found)
        return found

    def forget(self, roots: Mapping[str, Path]) -> None:
        with self._listing_a_snapshot:
            self._snapshots.pop(frozenset(roots.items()), None)


class Transfer(NamedTuple):
    """Sends one worker the files that it needs to run one job."""

    to: RemoteWorker
    inventory: Inventory
    tally: Tally
    isolated: bool
    tick: Callable[[], None]
    """This function is called while waiting, and raises if the job is cancelled."""

    def send(self, job: Job, interpreter: Interpreter | None) -> RemoteJob:
        """Send what the worker lacks, and return the job with the worker's paths in place of ours."""
        fixed = {name: path for name, path in job.inputs.items() if job.portable and name in job.portable.fixed_inputs}
        changing = {name: path for name, path in job.inputs.items() if name not in fixed}
        programs, folders = self._send_toolchain(job, interpreter) if interpreter else ([], {})
        # The fixed inputs share one snapshot, since a relative link may lead from one into another.
        snapshot = self._send_snapshot(fixed) if fixed else ""
        listing = self.inventory.listing(changing, self.tick)
        gone = self._send_files(listing, changing)
        theirs = job._replace(
            inputs={name: Path(snapshot, name) for name in fixed},
            env={name: folders.get(value, "") if value in job.folders else value for name, value in job.env.items()},
            programs=programs,
            folders=list(folders.values()),
            portable=None,
        )
        listing = listing._replace(files={path: key for path, key in listing.files.items() if key not in gone})
        return RemoteJob(theirs, listing, job.portable.outputs if job.portable else ["."])

    def _send_toolchain(self, job: Job, wanted: Interpreter) -> tuple[list[str], dict[str, str]]:
        """Send the worker the job's `folders`, and set up the interpreter there.

        Return the job's `programs` as paths on the worker, and a map from each folder to its path on the worker.
        """
        program = Path(job.programs[0])
        prefix = next((folder for folder in job.folders if program.is_relative_to(folder)), "")
        # A conda environment holds a whole interpreter, while a virtual environment only points to one.
        is_whole = program.resolve().is_relative_to(prefix) and not Path(prefix, interpreters.VENV_SETTINGS).exists()
        found = None if prefix and is_whole else self._find_interpreter(wanted)
        folders = {}
        for folder in dict.fromkeys((prefix, *job.folders)):
            name = os.path.basename(folder) or "interpreter"
            installation = Installation(name, wanted, found) if found and folder == prefix else None
            folders[folder] = f"{self._send_snapshot({name: Path(folder)} if folder else {}, installation)}/{name}"
        return [f"{folders[prefix]}/bin/{wanted.command}"], folders

    def _find_interpreter(self, wanted: Interpreter) -> str:
        if not wanted.version:
            raise CannotTravel(f"the version of `{wanted.command}` on this machine could not be read")
        if wanted not in self.to.interpreters:
            if not (found := self.to.ask(partial(worker.find_interpreter, wanted, self.isolated), self.tick)):
                raise WorkerLacks(f"it has no `{wanted.command}` of version {wanted.version} on its PATH")
            self.to.interpreters[wanted] = found
        return self.to.interpreters[wanted]

    def _send_snapshot(self, roots: Mapping[str, Path], installation: Installation | None = None) -> str:
        """Send the unchanging folders `roots` if the worker lacks them. Return the worker's folder that holds them."""
        key, listing = self.inventory.snapshot(roots, self.tick)
        key = digest(key, ascii(installation))
        if path := self.to.ask(partial(worker.find_snapshot, key), self.tick):
            return path
        if installation and (link := _link_in_the_way(listing, installation)):
            raise CannotTravel(f"{link!r} is a link, which could lead anywhere on a worker")
        linked = _linked_system_files(listing)
        if absent := linked and self.to.ask(partial(worker.absent_paths, linked), self.tick):
            raise WorkerLacks(f"it lacks {absent[0]!r}, to which one of the job's files links")
        if self._send_files(listing, roots):
            self.inventory.forget(roots)
            raise CannotTravel("its files changed while they were being sent")
        return self.to.ask(partial(worker.build_snapshot, key, listing, installation), self.tick)

    def _send_files(self, listing: InputListing, roots: Mapping[str, Path]) -> set[str]:
        """Send the files that the worker lacks.

        Return the hashes of the files that changed or vanished since the listing.
        """
        paths = {key: path for path, key in listing.files.items()}
        lacking = set(self.to.ask(partial(worker.lacking, list(paths)), self.tick) if paths else ())
        parcel, size = [], 0
        for key in list(lacking):
            name, _, rest = paths[key].partition("/")
            with suppress(FileNotFoundError):
                if digest(content := (roots[name] / rest).read_bytes()) == key:
                    parcel.append(content)
                    size += len(content)
                    lacking.remove(key)
            if size > _PARCEL_BYTES:
                self._send_parcel(parcel)
                parcel, size = [], 0
        if parcel:
            self._send_parcel(parcel)
        return lacking

    def _send_parcel(self, parcel: list[bytes]) -> None:
        self.to.ask(partial(worker.receive, parcel), self.tick)
        self.tally.bytes_sent += sum(map(len, parcel))


def _walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of `root` and all below it, in a fixed order. No link is followed but `root` itself."""
    waiting = [root]
    while waiting:
        with suppress(FileNotFoundError, PermissionError):
            status = os.stat(path := waiting.pop(), follow_symlinks=path == root)
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                waiting += (f"{path}/{name}" for name in sorted(os.listdir(path)))


def _link_target(link: str, root: Path) -> str:
    """Return the path that a link points to.

    An absolute path inside `root` is made relative, since `root` has another path on the worker.
    """
    target = os.readlink(link)
    return os.path.relpath(target, os.path.dirname(link)) if Path(target).is_relative_to(root) else target


def _linked_system_files(listing: InputListing) -> list[str]:
    """Return the system files that the listed links point to, such as a sanitizer's runtime.

    Python's own are left out.
    """
    links = (target for path, target in listing.links.items() if not re.search(f"/{interpreters.VENV_PROGRAM}$", path))
    return sorted(
        {one for one in links if any(map(Path(one).is_relative_to, bubblewrap.SYSTEM)) and os.path.exists(one)}
    )


def _link_in_the_way(listing: InputListing, installation: Installation) -> str | None:
    written = (Path(installation.prefix, name) for name in interpreters.written_paths(installation.wanted))
    return next((str(step) for path in written for step in (path, *path.parents) if str(step) in listing.links), None)


def _why_too_large(roots: Mapping[str, Path]) -> str | None:
    for root in roots.values():
        sizes = [status.st_size / MEGABYTE for _, status in _walk(str(root))]
        if sum(sizes) > _LARGEST_SNAPSHOT_MB:
            return f"{root} holds more than {_LARGEST_SNAPSHOT_MB:,} MB"
        if max(sizes, default=0) > _LARGEST_FILE_MB:
            return f"{root} holds a file of more than {_LARGEST_FILE_MB} MB"
    return None
