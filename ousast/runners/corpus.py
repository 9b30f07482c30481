"""Stores the corpus: the fuzzing inputs worth keeping, each named by its hash. It outlasts builds and audits."""

from pathlib import Path
from typing import NamedTuple

from ousast.runners.harness import Harness
from ousast.storage import digest, write_atomically

LARGEST_INPUT = 65_536


class Corpus(NamedTuple):
    folder: Path

    @property
    def shared(self) -> Path:
        """The folder of inputs for all harnesses: seeds, inputs from probes, and widely useful fuzzer finds."""
        return self.folder / "shared"

    def own(self, harness: Harness) -> Path:
        return self.folder / "by-harness" / harness.name

    def suspects(self, harness: Harness) -> Path:
        """Return the folder in which inputs that made a fuzzer see a fault wait to be run again and checked."""
        return self.folder / "suspects" / harness.name

    def share(self, data: bytes) -> None:
        if len(data) <= LARGEST_INPUT:
            add(self.shared, data)

    def find(self, harness: Harness, name: str) -> bytes | None:
        paths = (folder / name for folder in (self.own(harness), self.shared))
        return next((path.read_bytes() for path in paths if path.exists()), None)

    def discard(self, harness: Harness, data: bytes) -> None:
        (self.own(harness) / digest(data)).unlink(missing_ok=True)

    def banish(self, harness: Harness, data: bytes) -> None:
        """Delete an input that stopped a fuzzer, from the harness's folder and from the shared one.

        If it stayed, it would stop the fuzzer again while the corpus loads.
        """
        self.discard(harness, data)
        (self.shared / digest(data)).unlink(missing_ok=True)


def add(folder: Path, data: bytes) -> None:
    path = folder / digest(data)
    if not path.exists():
        write_atomically(path, data)


def members(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9a-f]*"), key=lambda path: path.name)
