"""Words for whatever ended a command early."""

import errno
import sqlite3
import traceback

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


def describe(error: Exception) -> str:
    """A message may quote an untrusted build, so nothing in it is left to steer the terminal."""
    return harmless_lines(f"ousast: {_message(error)}")


def _message(error: Exception) -> str:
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
