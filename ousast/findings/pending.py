"""Keeps each crash on disk until it has been filed, so that a kill in between loses none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ousast.storage import locked


class Pending(NamedTuple):
    signature: str
    harness: str
    origin: str
    found_by: str
    run: str | None
    data: bytes

    @contextmanager
    def kept_in(self, folder: Path) -> Iterator[None]:
        """Keep this crash in the folder until the block has ended without an error."""
        path = folder / os.urandom(8).hex()
        with locked(path):
            path.write_bytes(json.dumps(self[:-1]).encode() + b"\n" + self.data)
            yield
            path.unlink(missing_ok=True)


def abandoned(folder: Path) -> Iterator[tuple[Path, Pending]]:
    """Yield the pending crashes that no process is working on. The caller deletes each file once it is filed."""
    for path in sorted(folder.glob("*")):
        with suppress(BlockingIOError), locked(path, wait=False):
            try:
                fields, data = path.read_bytes().split(b"\n", 1)
                signature, harness, origin, found_by, run = json.loads(fields)
            except ValueError:  # A kill or a power cut came as it was written.
                path.unlink(missing_ok=True)
            else:
                yield path, Pending(signature, harness, origin, found_by, run, data)
