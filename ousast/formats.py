"""The versions of stored state that is not SQLite. What bears none is of version 1."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ousast.errors import CannotRun
from ousast.storage import write_atomically
from ousast.version import VERSION

WORKSPACE = 1
"""Of the layout, and of all that has no room for a version of its own, such as a corpus or a finding's folder."""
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
    import json  # Reading and searching load this module, and have no time for it.

    write_atomically(path, json.dumps({"format": version, **fields}, indent=indent))


def load(path: Path, version: int) -> dict[str, Any]:
    """What `save` was given. Raises OSError, or ValueError for a file that is damaged."""
    import json

    fields = json.loads(path.read_bytes())
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    refuse_newer(path, fields.pop("format", 1), version)
    return fields


def remembered(path: Path, key: str, work_out: Callable[[], object]) -> Any:
    """The answer as JSON gives it back, whether or not it was kept."""
    import json

    with suppress(FileNotFoundError, ValueError, TypeError):
        version, kept_key, answer = json.loads(path.read_bytes())
        if (version, kept_key) == (VERSION, key):
            return answer
    text = json.dumps([VERSION, key, work_out()])
    write_atomically(path, text)
    return json.loads(text)[-1]
