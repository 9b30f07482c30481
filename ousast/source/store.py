"""Defines facts.db, the index of a tree's definitions and calls, and the base class that keeps it up to date.

Paths are stored as bytes.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Generic, TypeVar

from ousast.errors import Cancelled
from ousast.source import access, tree
from ousast.storage import Database, digest, locked
from ousast.workspace import Target

# After a change to the output of the C parser, add a migration that deletes every row of `files`.
MIGRATIONS = [
    """
    CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, content TEXT, test, vendored);
    CREATE TABLE symbols (
        id INTEGER PRIMARY KEY, file INT, name TEXT, short TEXT, kind TEXT, first_line INT, last_line INT,
        says_static, first_word TEXT, static
    );
    CREATE INDEX symbols_by_name ON symbols (short, kind);
    CREATE INDEX symbols_by_file ON symbols (file, first_line);
    CREATE TABLE uses (
        owner INT, position INT, name TEXT, short TEXT, line INT, called, PRIMARY KEY (owner, position)
    ) WITHOUT ROWID;
    CREATE INDEX uses_by_name ON uses (short);
    CREATE TABLE includes (file INT, position INT, name BLOB, basename BLOB, PRIMARY KEY (file, position));
    CREATE INDEX includes_by_basename ON includes (basename);
    CREATE TABLE literals (file INT, value BLOB, rank INT, PRIMARY KEY (file, value)) WITHOUT ROWID;
    CREATE TRIGGER forget AFTER DELETE ON files BEGIN
        DELETE FROM uses WHERE owner IN (SELECT id FROM symbols WHERE file = old.id);
        DELETE FROM symbols WHERE file = old.id;
        DELETE FROM includes WHERE file = old.id;
        DELETE FROM literals WHERE file = old.id;
    END
    """,
    """
    DELETE FROM files;
    ALTER TABLE files ADD refusal TEXT;
    ALTER TABLE files ADD cut_short;
    ALTER TABLE symbols ADD takes_bytes;
    CREATE TABLE sinks (
        owner INT, position INT, line INT, operation TEXT, unchecked TEXT, PRIMARY KEY (owner, position)
    ) WITHOUT ROWID;
    CREATE TABLE declared (file INT, name TEXT, PRIMARY KEY (file, name)) WITHOUT ROWID;
    CREATE TABLE unresolved (since INTEGER PRIMARY KEY);
    CREATE TRIGGER forget_risks BEFORE DELETE ON files BEGIN
        DELETE FROM sinks WHERE owner IN (SELECT id FROM symbols WHERE file = old.id);
        DELETE FROM declared WHERE file = old.id;
        INSERT OR IGNORE INTO unresolved VALUES (1);
    END;
    CREATE TRIGGER unsettle AFTER INSERT ON files BEGIN INSERT OR IGNORE INTO unresolved VALUES (1); END
    """,
    """
    CREATE TABLE modules (
        id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, content TEXT, refusal TEXT, test, cut_short,
        language TEXT, lines INT
    );
    CREATE TABLE flows (file INTEGER PRIMARY KEY, facts TEXT);
    CREATE TABLE definitions (
        file INT, number INT, short TEXT, name TEXT, kind TEXT, first_line INT, last_line INT,
        PRIMARY KEY (file, number)
    ) WITHOUT ROWID;
    CREATE INDEX definitions_by_name ON definitions (short);
    CREATE TABLE mentions (name TEXT, file INT, PRIMARY KEY (file, name)) WITHOUT ROWID;
    CREATE INDEX mentions_by_name ON mentions (name);
    CREATE TABLE rules (id INTEGER PRIMARY KEY, key TEXT);
    CREATE TRIGGER forget_module AFTER DELETE ON modules BEGIN
        DELETE FROM flows WHERE file = old.id;
        DELETE FROM definitions WHERE file = old.id;
        DELETE FROM mentions WHERE file = old.id;
    END
    """,
    "INSERT OR IGNORE INTO unresolved VALUES (1)",  # This has the test files marked again.
    "DELETE FROM files; DELETE FROM modules",  # This has every file parsed again.
]

_LOCK_POLL_SECONDS = 0.02

Facts = TypeVar("Facts")
Checkpoint = Callable[[], None]
"""A function that long work calls often, and that raises Cancelled if the work should stop."""


class FactReader(ABC, Generic[Facts]):
    """Parses the files of some languages into the index, facts.db. A subclass adds the queries for those languages.

    Queries describe the tree as it was at the last `refresh`, and return their results in a fixed order. Threads may
    share a reader, and any number of processes may each have their own.
    """

    _table: str
    """The name of the database table that lists the files in this reader's languages."""
    _may_stall = False
    """Whether the parser can hang on odd input. If so, it runs only in worker processes, which can be killed."""

    def __init__(self, target: Target, database: Database | None = None) -> None:
        self.database = database or Database(target.folder / "facts.db", MIGRATIONS)
        self._root = target.source
        self._lock_file = target.folder / "facts.lock"

    @abstractmethod
    def reads(self, path: str) -> bool:
        """Return whether the file is in one of this reader's languages."""

    @abstractmethod
    def _parser(self) -> Callable[[str, bytes], Facts]:
        """Import and return the parser. It is slow to load, so this is called only when a file must be parsed."""

    @abstractmethod
    def _insert(self, path: str, stamp: str, content_key: str, refusal: str, facts: Facts) -> None:
        """Store the result of parsing one file. `refusal` says why the file was not parsed, and is empty if it was."""

    def _skips(self, folder: os.DirEntry[str]) -> bool:
        return False

    def _why_not_parsed(self, path: str, source: bytes) -> str:
        return ""

    def refresh(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Parse the files that changed, and forget those that are gone.

        Once `stopping` returns true, this soon raises Cancelled. What has been parsed so far is kept.
        """
        with self._writing(stopping) as checkpoint:
            self._synchronise(checkpoint)

    def unchanging(self) -> AbstractContextManager[None]:
        """Return a context manager inside which no other process can change the index, so that all answers agree."""
        return self.database.transaction()

    def close(self) -> None:
        self.database.close()

    def _synchronise(self, checkpoint: Checkpoint) -> None:
        stamps = {}
        for path, entry in tree.walk(self._root, skips=self._skips):
            checkpoint()
            if self.reads(path) and not entry.is_symlink():
                stamps[path] = tree.stamp(entry.stat(follow_symlinks=False))
        known = (os.fsdecode(path) for (path,) in self.database.rows(f"SELECT path FROM {self._table}"))
        if gone := [[os.fsencode(path)] for path in known if path not in stamps]:
            self.database.many(f"DELETE FROM {self._table} WHERE path = ?", gone)
        self._update(stamps, checkpoint)

    def _update(self, stamps: dict[str, str], checkpoint: Checkpoint) -> None:
        """Parse the files whose content has changed. `stamps` maps each file to check to its current size and times."""
        database, table = self.database, self._table
        known = {os.fsdecode(row[0]): row[1:] for row in database.rows(f"SELECT path, stamp, content FROM {table}")}
        touched = [path for path, stamp in stamps.items() if path not in known or known[path][0] != stamp]
        if not touched:
            return
        from ousast.source.batches import parse_files  # This is too slow to load for an index that is up to date.

        keys_and_refusals = {}

        def changed() -> Iterator[tuple[str, bytes]]:
            for path in touched:
                checkpoint()
                source, refusal = self._source_or_refusal(path)
                content_key = digest(source, refusal)
                if path in known and known[path][1] == content_key:
                    database.rows(f"UPDATE {table} SET stamp = ? WHERE path = ?", stamps[path], os.fsencode(path))
                else:
                    keys_and_refusals[path] = content_key, refusal
                    yield path, source

        with closing(parse_files(self._parser(), changed(), checkpoint, may_stall=self._may_stall)) as batches:
            for batch in batches:
                checkpoint()
                with database.transaction():
                    for path, facts in batch.items():
                        database.rows(f"DELETE FROM {table} WHERE path = ?", os.fsencode(path))
                        self._insert(path, stamps[path], *keys_and_refusals[path], facts)

    def _source_or_refusal(self, path: str) -> tuple[bytes, str]:
        try:
            source = access.load_for_parsing(self._root, path)
        except access.Refused as refusal:
            return b"", refusal.reason
        reason = self._why_not_parsed(path, source)
        return b"" if reason else source, reason

    @contextmanager
    def _writing(self, stopping: Callable[[], bool] = lambda: False) -> Iterator[Checkpoint]:
        """Wait until no other process is refreshing the index, and hold the lock during the block."""

        def checkpoint() -> None:
            if stopping():
                raise Cancelled("Stopped.")

        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(locked(self._lock_file, wait=False))
                    break
                except BlockingIOError:
                    checkpoint()
                    time.sleep(_LOCK_POLL_SECONDS)
            yield checkpoint

    def _stale(self, files: Iterable[str]) -> list[str]:
        """Return those of the files that this reader parses and that are new or changed.

        Each costs a query and a stat.
        """
        query = f"SELECT stamp FROM {self._table} WHERE path = ?"
        rows = {file: self.database.row(query, os.fsencode(file)) for file in files if self.reads(file)}
        return [file for file, row in rows.items() if not row or not self._is_unchanged(file, row[0])]

    def _is_unchanged(self, file: str, stamp: str) -> bool:
        try:
            return tree.stamp(os.lstat(self._root / file)) == stamp
        except OSError:
            return False
