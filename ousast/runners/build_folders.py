"""Deletes the folders of builds that no process is using. A process that uses a build holds its `.in-use` lock."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ousast.sandbox.local import remove
from ousast.storage import locked


def unused(builds: Path) -> Iterator[Path]:
    """Yield the folder of each unused build. It is locked against use until the caller asks for the next folder."""
    for lock in sorted(builds.glob("*.in-use")):
        with suppress(BlockingIOError), locked(lock, wait=False):
            yield lock.with_suffix("")


def discard(build: Path) -> None:
    """Delete a build's folder. It is renamed first, so that a kill cannot leave half a build that looks whole."""
    remove(ruin := build.with_suffix(".ruin"))
    with suppress(FileNotFoundError):
        build.rename(ruin)
    remove(ruin)
    build.with_suffix(".in-use").unlink(missing_ok=True)


def prune(builds: Path) -> None:
    for build in unused(builds):
        discard(build)
