"""logs/index.jsonl as a file: whole lines, from any number of processes."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ousast.storage import locked

_LONGEST_ROW = 1 << 20


def append(index: Path, row: Mapping[str, Any]) -> None:
    """A row that does not fit on the disk leaves nothing of itself."""
    with locked(index), index.open("a+b", buffering=0) as file:
        size = file.tell()
        torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        left = b"\n" * torn + json.dumps(row).encode() + b"\n"
        try:
            while left:
                left = left[file.write(left) :]
        except OSError:
            file.truncate(size)
            raise


def drop_torn_line(index: Path) -> bool:
    """Whether the file ended in a piece of a row."""
    if not index.exists():
        return False
    with locked(index), index.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _LONGEST_ROW))
        piece = file.read().rpartition(b"\n")[2]
        if is_torn := bool(piece) and not _parsed(piece):
            file.truncate(size - len(piece))
        return is_torn


def launches_of(index: Path, run: str) -> set[int]:
    if not index.exists():
        return set()
    with index.open("rb") as lines:
        rows = map(_parsed, filter(lambda line: run.encode() in line, lines))
        return {row["launch"] for row in rows if row.get("run") == run and isinstance(row.get("launch"), int)}


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return row if isinstance(row := json.loads(line), dict) else {}
    except (ValueError, RecursionError):
        return {}
