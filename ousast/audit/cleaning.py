"""Deletes a workspace's leftovers, builds and caches.

It frees space before opening a database, in case of a full disk.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from enum import StrEnum
from itertools import dropwhile
from pathlib import Path

from ousast.errors import CannotRun, UsageError
from ousast.models.ledger import runs_folder
from ousast.models.responses import RecordedRun, Recording
from ousast.runners.build_folders import discard, unused
from ousast.runners.registry import CLEANED_BUILD, was_built_as_c
from ousast.runs.registry import Registry
from ousast.sandbox.local import Sandbox, remove
from ousast.storage import abandoned_drafts, abandoned_folders, is_draft, locked
from ousast.workspace import Target, refuse_links
from ousast.workspace.clone import CLONING

_CACHES = (
    *("facts.db*", "reach.json", "fixes.json", "flows", "patches", "peers"),
    *("builds/hashes.json", "runners/*/hashes.json"),
)
_FOREIGN = ("builds", "runners", "dependencies", "clone", "peers", "jobs")
"""Folders that are not searched for ousast's temporary files. They hold third-party files with any names."""


class Disposable(StrEnum):
    LEFTOVERS = "leftovers"
    BUILDS = "builds"
    CACHES = "caches"
    RECORDINGS = "recordings"


def sweep(target: Target) -> None:
    """Delete the temporary files and folders that killed processes have left."""
    for path in _leftovers(target):
        _delete(path)
    # Other targets are swept too, since their audits may never be resumed and one job can hold a gigabyte.
    for other in target.workspace.targets().values():
        with suppress(UsageError):
            refuse_links(other)
            Sandbox(other.folder / "jobs").sweep()


def clean(targets: Sequence[Target], *, recordings: bool, dry_run: bool) -> dict[str, Counter[Disposable]]:
    """Delete each target's disposable files, and return the bytes freed. With `dry_run`, only count them.

    Nothing is touched if any of the targets is being audited.
    """
    with ExitStack() as held:
        for target in targets:
            refuse_links(target)
            try:
                held.enter_context(locked(target.audit_lock, wait=False))
            except BlockingIOError:
                raise CannotRun(f"An audit of {target.name} is running. Clean when it has ended.") from None
        return {target.name: _clean(target, recordings, dry_run) for target in targets}


def size(path: Path) -> int:
    """Return the bytes that a file or a folder takes on disk. Links are not followed."""
    below = () if path.is_symlink() else os.walk(path)
    total = 0
    for member in (path, *(Path(parent, name) for parent, folders, files in below for name in folders + files)):
        with suppress(OSError):
            total += os.lstat(member).st_blocks * 512
    return total


def _clean(target: Target, recordings: bool, dry_run: bool) -> Counter[Disposable]:
    if not dry_run and was_built_as_c(target):
        (target.folder / CLEANED_BUILD).touch()
    freed = Counter(dict.fromkeys(Disposable, 0))
    for kind, path in _disposable(target, recordings):
        freed[kind] += size(path)
        if not dry_run:
            (discard if kind is Disposable.BUILDS else _delete)(path)
    return freed


def _disposable(target: Target, recordings: bool) -> Iterator[tuple[Disposable, Path]]:
    yield from ((Disposable.LEFTOVERS, path) for path in _leftovers(target))
    yield from ((Disposable.BUILDS, build) for builds in _build_roots(target) for build in unused(builds))
    if not any(map(_has_build_in_use, _build_roots(target))):  # A build in use would not rebuild the caches.
        caches = [path for pattern in _CACHES for path in target.folder.glob(pattern) if not path.parent.is_symlink()]
        yield from ((Disposable.CACHES, path) for path in caches)
    for older in _older_recordings(target) if recordings else ():
        yield from ((Disposable.RECORDINGS, Path(f"{older}{part}")) for part in ("-wal", "-shm", ""))


def _has_build_in_use(builds: Path) -> bool:
    return bool({lock.with_suffix("") for lock in builds.glob("*.in-use")}.difference(unused(builds)))


def _older_recordings(target: Target) -> list[Path]:
    """Return the files of recorded model replies that are older than the one that --replay would use.

    A newer file has no reply in it yet, but is kept because its Run may still add some.
    """
    if not runs_folder(target.workspace).is_dir():
        return []
    with closing(Registry(target.workspace)) as registry:
        runs = [run.id for run in registry.runs() if not registry.folder(run.id).is_symlink()]
    from_latest = dropwhile(lambda run: not RecordedRun.read(target, run).units, runs)
    return [Recording.path(target, run) for run in from_latest][1:]


def _leftovers(target: Target) -> Iterator[Path]:
    """Yield the temporary files and folders of processes that were killed."""
    yield from Sandbox(target.folder / "jobs").abandoned()
    for parent in (target.workspace.output, target.folder / "peers"):
        yield from abandoned_folders(parent, f"{CLONING}*")
    for builds in _build_roots(target):
        yield from builds.glob("*.ruin")
        yield from abandoned_drafts([*builds.glob(".*"), *builds.glob("*/.*")])
    for root in (target.folder, target.workspace.logs):
        for above, folders, files in os.walk(root):
            if above == str(target.folder):
                folders[:] = set(folders).difference(_FOREIGN)
            yield from abandoned_drafts(Path(above, name) for name in filter(is_draft, files))


def _build_roots(target: Target) -> list[Path]:
    return [target.folder / "builds", *_folders_in(target.folder / "runners")]


def _folders_in(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("*") if path.is_dir() and not path.is_symlink())


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove(path)
    else:
        path.unlink(missing_ok=True)
