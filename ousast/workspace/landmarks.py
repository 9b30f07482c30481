"""Recognises a source tree at a new path, by "landmarks": the hashes of a few lines from a few of its files.

Nothing simpler works. A folder's name proves nothing, a copy has new inodes, and many trees have no git history.
"""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zlib import crc32

from ousast.storage import write_atomically

_MOST_FILES = 32
_MOST_FOLDERS = 500
_LINES_PER_FILE = 16
_SHORTEST_LINE = 8
_BYTES_READ = 1 << 16
_LEAST_SHARE = 0.75
# Unrelated projects have licences, build scripts and bundled libraries in common, so only their own code counts.
_CODE = re.compile(r"(?i)\.([ch](pp|xx|\+\+)?|cc|hh|cs|go|java|kt|php|py|rb|rs|[cm]?[jt]sx?)$")
_NOT_ITS_OWN = re.compile(r"(?i)\..*|node_modules|vendor(ed)?|(third|3rd)[_-]?party|deps|venv")

Landmarks = dict[str, list[int]]
"""The hashes of some lines, by the file's path in the tree."""


def record(source: Path, file: Path) -> None:
    sampled = ((path, sorted(_line_hashes(source / path))[:_LINES_PER_FILE]) for path in _code_files(source))
    landmarks = dict(islice(((path, hashes) for path, hashes in sampled if hashes), _MOST_FILES))
    if landmarks or not file.exists():  # A folder that a move has emptied must not erase its landmarks.
        write_atomically(file, json.dumps(landmarks))


def moved_share(file: Path, old: Path, new: Path) -> float:
    """Return the fraction of the source files sampled in `file` that are now found in the folder `new`.

    Return 0 if too few are found there, or if any is still in the folder `old`.
    """
    try:
        landmarks: Landmarks = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return 0
    if not landmarks or (os.path.realpath(old) == str(old) and any(_recognised(landmarks, old))):
        return 0
    share = sum(_recognised(landmarks, new)) / len(landmarks)
    return share if share >= _LEAST_SHARE else 0


def _recognised(landmarks: Landmarks, root: Path) -> Iterator[bool]:
    """Yield, for each sampled file, whether the file at that path under `root` still has most of the sampled lines."""
    for path, hashes in landmarks.items():
        yield len(_line_hashes(root / path).intersection(hashes)) > len(hashes) / 2


def _code_files(source: Path) -> Iterator[str]:
    """Yield the paths of the tree's source files, nearest to the root first.

    Vendored and hidden folders are skipped.
    """
    waiting = deque([""])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(source / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False) and not _NOT_ITS_OWN.fullmatch(entry.name):
                    waiting.append(f"{folder}{entry.name}/")
                elif _CODE.search(entry.name):
                    yield folder + entry.name


def _line_hashes(file: Path) -> set[int]:
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as stream:
                lines = map(bytes.strip, stream.read(_BYTES_READ).splitlines())
            return {crc32(line) for line in lines if len(line) >= _SHORTEST_LINE}
    return set()
