"""Holds the format versions of all stored state outside SQLite, and reads and writes versioned JSON files.

A file that states no version has version 1.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ousast.errors import CannotRun
from ousast.storage import write_atomically
from ousast.version import VERSION

WORKSPACE = 1
"""The version of the workspace's layout. It also covers data with no version field, such as a fuzzer's corpus."""
LEDGER_ROW = 1
JOURNAL = 1
BASELINE = 1
LEAD_RUNS = 1
FIX_ATTEMPTS = 1
AUDITED_SETTINGS = 1


def refuse_newer(path: Path, found: object, known: int) -> None:
    if isinstance(found, int) and found > known:
        raise CannotRun(f"{path} was written by a newer ousast. Upgrade ousast to open it.")


def save(path: Path, version: int, fields: Mapping[str, object], indent: int | None = None) -> None:
    import json  # `peek` and `search` load this module, and start faster without this import.

    write_atomically(path, json.dumps({"format": version, **fields}, indent=indent))


def load(path: Path, version: int) -> dict[str, Any]:
    """Return the fields that `save` wrote. Raise OSError if the file cannot be read, or ValueError if it is damaged."""
    import json

    fields = json.loads(path.read_bytes())
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    refuse_newer(path, fields.pop("format", 1), version)
    return fields


def remembered(path: Path, key: str, work_out: Callable[[], object]) -> Any:
    """Return the result of `work_out`, which is cached in `path` for as long as `key` stays the same.

    Even a fresh result is converted to JSON and back, so that it has the same types as a cached one.
    """
    import json

    with suppress(FileNotFoundError, ValueError, TypeError):
        version, kept_key, answer = json.loads(path.read_bytes())
        if (version, kept_key) == (VERSION, key):
            return answer
    text = json.dumps([VERSION, key, work_out()])
    write_atomically(path, text)
    return json.loads(text)[-1]
