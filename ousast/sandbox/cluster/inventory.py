"""A job's inputs as hashes. A corpus is listed for every stint, so a file is hashed again only once it has changed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ousast.storage import digest

_Stamp = tuple[int, int, int]


class Inventory:
    def __init__(self) -> None:
        self._hashes: dict[Path, dict[_Stamp, str]] = {}

    def listing(self, inputs: Mapping[str, Path]) -> dict[str, str]:
        return {name + path: key for name, root in inputs.items() for path, key in self._hashed(root)}

    def _hashed(self, root: Path) -> Iterator[tuple[str, str]]:
        before, now = self._hashes.get(root, {}), {}
        for path in _files(str(root)):
            with suppress(FileNotFoundError):  # Other stints prune the corpus meanwhile.
                status = os.stat(path)
                stamp = status.st_ino, status.st_size, status.st_ctime_ns
                now[stamp] = before.get(stamp) or digest(Path(path).read_bytes())
                yield path.removeprefix(str(root)), now[stamp]
        self._hashes[root] = now


def source_of(path: str, inputs: Mapping[str, Path]) -> Path:
    """Where a path of a listing lies on this machine."""
    name, _, rest = path.partition("/")
    return inputs[name] / rest


def _files(root: str) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
    for parent, _, names in os.walk(root):
        yield from (f"{parent}/{name}" for name in names)
