"""Durable state: whole-or-nothing files, versioned SQLite databases, locks and content keys.

Whether work is alive is told by a lock, never by a process id: containers that share a workspace have equal ids.

hashlib and sqlite3 load a C library each, which reading a range of lines has no use for, so they are imported late.
"""

import errno
import fcntl
import os
from _thread import RLock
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
_CLAIM = ".lock"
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
    draft = path.with_name(f".{path.name}{_DRAFT}.{os.getpid()}.{int.from_bytes(os.urandom(6))}")
    with locked(draft):
        try:
            draft.write_bytes(os.fsencode(content))
            if executable:
                draft.chmod(0o755)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def is_draft(name: str) -> bool:
    stem, *numbers = name.rsplit(".", 2)
    return stem.startswith(".") and stem.endswith(_DRAFT) and len(numbers) == 2 and all(map(str.isdecimal, numbers))


def abandoned_drafts(paths: Iterable[Path]) -> Iterator[Path]:
    """The files that a process was writing when it was killed. Each stays locked until the next is asked for."""
    for path in paths:
        if is_draft(path.name) and not path.is_symlink():
            with suppress(OSError), locked(path, wait=False):
                yield path


@contextmanager
def claimed_folder(parent: Path, prefix: str = "") -> Iterator[Path]:
    """A new folder, which `abandoned_folders` passes over while the block runs. The caller deletes it."""
    folder = parent / f"{prefix}{os.urandom(8).hex()}"
    # The lock lies beside the folder, since untrusted code may write inside it.
    with locked(lock := Path(f"{folder}{_CLAIM}")):
        try:
            folder.mkdir()
            yield folder
        finally:
            lock.unlink(missing_ok=True)


def abandoned_folders(parent: Path, pattern: str) -> Iterator[Path]:
    """The claimed folders whose owner was killed. Each stays locked until the next is asked for."""
    found = (*parent.glob(pattern), *parent.glob(pattern + _CLAIM))
    for name in sorted({path.name.removesuffix(_CLAIM) for path in found}):
        if not (lock := parent / f"{name}{_CLAIM}").is_symlink():
            with suppress(OSError), locked(lock, wait=False):
                yield parent / name
                lock.unlink()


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
        import _sqlite3 as sqlite3  # The package around this module adds only date adapters, which are slow to load.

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
            # SQLite reports a full disk under several names, and no caller may mistake it for a fault of the target.
            require_room(path.parent)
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
            with suppress(PermissionError):  # It may belong to another user. SQLite gives its log the same mode.
                path.chmod(0o600)
            self._connection.execute("PRAGMA journal_mode = WAL")
            for number, script in enumerate(migrations[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
