"""Durable state: whole-or-nothing files, versioned SQLite databases, locks and content keys.

hashlib and sqlite3 load a C library each, which reading a range of lines has no use for, so they are imported late.
"""

import errno
import fcntl
import os
from _thread import RLock, get_ident
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ousast.errors import CannotRun

LEAST_ROOM = 16 << 20
"""Work stops with this much of the disk left, which is for recording what was under way."""
_LEAST_FILES = 256
_DRAFT = ".ousast"
"""Drafts are swept by their names, and logs/ may hold a user's own files."""
_LARGEST_IDLE_LOG = 8 << 20


def digest(*parts: bytes | str) -> str:
    """A 128-bit key for content."""
    import hashlib

    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()[:32]


def write_atomically(path: Path, content: bytes | str, *, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}{_DRAFT}.{os.getpid()}.{get_ident()}")
    try:
        draft.write_bytes(os.fsencode(content))
        if executable:
            draft.chmod(0o755)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def is_abandoned_draft(name: str) -> bool:
    """Whether a process was killed as it wrote this file. Ask before this one has begun to write."""
    stem, *numbers = name.rsplit(".", 2)
    is_ours = stem.startswith(".") and stem.endswith(_DRAFT)
    return is_ours and len(numbers) == 2 and all(map(str.isdecimal, numbers)) and has_died(numbers[0])


def has_died(process: str) -> bool:
    """An earlier process may have had this one's id. In a container, every one has."""
    return process == str(os.getpid()) or not Path("/proc", process).exists()


def require_room(folder: Path, size: int = LEAST_ROOM) -> None:
    """Raises what a write to a full disk would. Some file systems count no blocks, or no files."""
    disk = os.statvfs(folder)
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < size) or (disk.f_files and disk.f_favail < _LEAST_FILES):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock that dies with its process. Without `wait`, a taken lock raises BlockingIOError."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as handle:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            if _is_still_at(path, handle.fileno()):  # The last holder may have deleted it.
                yield
                return


def _is_still_at(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


class Database:
    """A SQLite file that threads and processes share.

    `migrations` are SQL scripts, oldest first; their number is the format version. Never edit a released one.
    """

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        import sqlite3

        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = RLock()
        self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            if self._version() != len(migrations):
                self._migrate(path, migrations)
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute(f"PRAGMA journal_size_limit = {_LARGEST_IDLE_LOG}")
        except sqlite3.DatabaseError as error:
            self._connection.close()
            require_room(
                path.parent
            )  # SQLite has several names for it, and no caller may take it for the target's fault.
            raise CannotRun(f"{path} cannot be opened: {error}.") from error

    def rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(sql, *values)), None)

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the write lock at once, so that what is read inside stays true. A nested one joins the outer."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _version(self) -> int:
        return int(self.row("PRAGMA user_version")[0])

    def _migrate(self, path: Path, migrations: Sequence[str]) -> None:
        with locked(path.with_name(f".{path.name}.lock")):
            version = self._version()
            if version > len(migrations):
                raise CannotRun(f"{path} was written by a newer ousast. Upgrade ousast to open it.")
            self._connection.execute("PRAGMA journal_mode = WAL")
            for number, script in enumerate(migrations[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
