"""Prints results, warnings and failures. Whatever could steer a terminal is escaped, since text may be untrusted."""

import errno
import os
import sys
from collections.abc import Callable, Iterable

from ousast.errors import OusastError
from ousast.text import harmless, harmless_lines

_STORAGE_FAULTS = (
    "SQLITE_BUSY",
    "SQLITE_CANTOPEN",
    "SQLITE_CORRUPT",
    "SQLITE_IOERR",
    "SQLITE_NOTADB",
    "SQLITE_READONLY",
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, "SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")


def print_lines(lines: Iterable[str]) -> None:
    print(harmless_lines("\n".join(lines)))


def print_json(value: object) -> None:
    """Print the value as one line of JSON, and flush it. Paths become text."""
    import json  # Not orjson, which takes longer to import than a short command takes to run.

    print(json.dumps(value, default=os.fspath), flush=True)


def show(value: Callable[[], object], lines: Callable[[], Iterable[str]], *, json: bool) -> None:
    """Print the value as JSON, or else the lines. Both are functions, so that only one of them is computed."""
    if json:
        print_json(value())
    else:
        print_lines(lines())


def warn(message: str) -> None:
    print(harmless_lines(message), file=sys.stderr)


def failure_message(error: Exception) -> str:
    """Return what to tell the user about the error that ended a command."""
    return harmless_lines(f"ousast: {_message(error)}")


def _message(error: Exception) -> str:
    import sqlite3  # Only a failure pays for these imports.
    import traceback

    if isinstance(error, OusastError):
        return str(error)
    if getattr(error, "errno", getattr(error, "sqlite_errorname", None)) in _NO_ROOM:
        place = harmless(str(getattr(error, "filename", None) or ""))
        return (
            f"The disk is full{f' at {place}' if place else ''}: no space left on device. What was recorded is safe."
            " Make room, for example with `ousast clean`, and run the same command again."
        )
    if isinstance(error, OSError):
        place = f"{harmless(str(error.filename))}: " if error.filename else ""
        return f"{place}{error.strerror or error}."
    if isinstance(error, sqlite3.Error) and getattr(error, "sqlite_errorname", "").startswith(_STORAGE_FAULTS):
        return f"The workspace's database cannot be used: {error}."
    return "This is a bug in ousast.\n" + "".join(traceback.format_exception(error)).rstrip()
