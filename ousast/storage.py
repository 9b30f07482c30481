"""Stores state durably: atomic writes, versioned SQLite databases, file locks and hashes.

A lock tells whether work is still running. A process id cannot, since two containers may use the same ids. hashlib and
SQLite are imported late, because they are slow to load and the `peek` command seldom needs them.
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
"""Work stops when the disk has fewer free bytes than this. That leaves room to record the unfinished work."""
_LEAST_FILES = 256
_DRAFT = ".ousast"
"""This text is in the name of every half-written file, so clean-up can tell such files from a user's own."""
_CLAIM = ".lock"
_LARGEST_IDLE_LOG = 8 << 20


def digest(*parts: bytes | str) -> str:
    """Return a 128-bit hash of the parts, in hexadecimal."""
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
    """Yield the half-written files of killed processes. Each stays locked until the caller asks for the next."""
    for path in paths:
        if is_draft(path.name) and not path.is_symlink():
            with suppress(OSError), locked(path, wait=False):
                yield path


@contextmanager
def claimed_folder(parent: Path, prefix: str = "") -> Iterator[Path]:
    """Make a new folder, and lock it during the block so that clean-up leaves it alone. The caller deletes it."""
    folder = parent / f"{prefix}{os.urandom(8).hex()}"
    # The lock lies beside the folder, since untrusted code may write inside it.
    with locked(lock := Path(f"{folder}{_CLAIM}")):
        try:
            folder.mkdir()
            yield folder
        finally:
            lock.unlink(missing_ok=True)


def abandoned_folders(parent: Path, pattern: str) -> Iterator[Path]:
    """Yield the folders that `claimed_folder` made for a process that was then killed.

    Each stays locked until the caller asks for the next.
    """
    found = (*parent.glob(pattern), *parent.glob(pattern + _CLAIM))
    for name in sorted({path.name.removesuffix(_CLAIM) for path in found}):
        if not (lock := parent / f"{name}{_CLAIM}").is_symlink():
            with suppress(OSError), locked(lock, wait=False):
                yield parent / name
                lock.unlink()


def require_room(folder: Path, size: int = LEAST_ROOM) -> None:
    """Raise the OSError of a full disk if too few bytes or inodes are free.

    A total that is reported as 0 is not checked.
    """
    disk = os.statvfs(folder)
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < size) or (disk.f_files and disk.f_favail < _LEAST_FILES):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Lock a file during the block, or until the process dies. Without `wait`, a taken lock raises BlockingIOError."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as handle:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            if _is_still_at(path, handle.fileno()):  # The previous holder of the lock may have deleted the file.
                yield
                return


def _is_still_at(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


class Database:
    """A SQLite file that threads and processes share.

    `migrations` are SQL scripts, oldest first. Their count is the file's format version. Never edit a released one.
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
        """Return the first row of a query, or None."""
        return next(iter(self.rows(sql, *values)), None)

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block in a transaction. A nested transaction joins the outer one.

        The write lock is taken at once, so that whatever the block reads stays true until it ends.
        """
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
            # The file may belong to another user. SQLite gives its write-ahead log the same mode.
            with suppress(PermissionError):
                path.chmod(0o600)
            self._connection.execute("PRAGMA journal_mode = WAL")
            for number, script in enumerate(migrations[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
