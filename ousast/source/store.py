"""The tables of facts.db, and how they are kept in step with the tree. Paths are stored as bytes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from ousast.source import access, tree
from ousast.source.facts import FileFacts, last_component
from ousast.storage import Database, digest

# After a change to what parsing C yields, add a migration that deletes from `files`.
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
    "INSERT OR IGNORE INTO unresolved VALUES (1)",  # Which files are tests now depends on how the tree uses them.
    "DELETE FROM files; DELETE FROM modules",  # A bare CR now ends a line, and a token keeps literals out.
]

# A macro may be defined in several ways, and a wrong `static` hides callers, so nearly all must agree.
_RESOLVE_STATIC_MACROS = """
    WITH static_macros AS (
        SELECT name FROM symbols WHERE kind = 'macro' GROUP BY name HAVING avg(says_static) > 0.8
    )
    UPDATE symbols SET static = NOT static
    WHERE kind = 'function' AND static != (says_static OR first_word IN static_macros)
"""


Facts = TypeVar("Facts")


class State(NamedTuple):
    stamp: str
    content: str
    refusal: str
    """Why the file is not parsed, if it is not."""


class FileKind(ABC, Generic[Facts]):
    """The files of one kind, and the table that lists them."""

    table: str
    may_stall = False
    """Its parser is then never run in this process."""

    @abstractmethod
    def holds(self, path: str) -> bool: ...

    @abstractmethod
    def parser(self) -> Callable[[str, bytes], Facts]:
        """It is loaded only when there is something to parse."""

    @abstractmethod
    def insert(self, database: Database, path: str, state: State, facts: Facts) -> None: ...

    def skips(self, folder: os.DirEntry[str]) -> bool:
        return False

    def refusal(self, path: str, source: bytes) -> str:
        return ""

    def synchronise(self, database: Database, root: Path, checkpoint: Callable[[], None]) -> None:
        """Parse the files whose content changed and forget those that are gone.

        `checkpoint` is called often, and may raise. What was stored by then is kept.
        """
        stamps = {}
        for path, entry in tree.walk(root, skips=self.skips):
            checkpoint()
            if self.holds(path) and not entry.is_symlink():
                stamps[path] = tree.stamp(entry.stat(follow_symlinks=False))
        known = (os.fsdecode(path) for (path,) in database.rows(f"SELECT path FROM {self.table}"))
        if gone := [[os.fsencode(path)] for path in known if path not in stamps]:
            database.many(f"DELETE FROM {self.table} WHERE path = ?", gone)
        self.update(database, root, stamps, checkpoint)

    def update(self, database: Database, root: Path, stamps: dict[str, str], checkpoint: Callable[[], None]) -> None:
        """Like `synchronise`, for the files with these stamps alone."""
        rows = database.rows(f"SELECT path, stamp, content FROM {self.table}")
        known = {os.fsdecode(row[0]): row[1:] for row in rows}
        forget = f"DELETE FROM {self.table} WHERE path = ?"
        touched = [path for path, stamp in stamps.items() if path not in known or known[path][0] != stamp]
        states: dict[str, State] = {}

        def changed() -> Iterator[tuple[str, bytes]]:
            for path in touched:
                checkpoint()
                source, refusal = self._source(root, path)
                content = digest(source, refusal)
                if path in known and known[path][1] == content:
                    database.rows(f"UPDATE {self.table} SET stamp = ? WHERE path = ?", stamps[path], os.fsencode(path))
                else:
                    states[path] = State(stamps[path], content, refusal)
                    yield path, source

        if touched:
            from ousast.source.batches import parse_files  # Too slow to load for an index that is up to date.

            with closing(parse_files(self.parser(), changed(), checkpoint, may_stall=self.may_stall)) as batches:
                for batch in batches:
                    checkpoint()
                    with database.transaction():
                        for path, facts in batch.items():
                            database.rows(forget, os.fsencode(path))
                            self.insert(database, path, states[path], facts)

    def _source(self, root: Path, path: str) -> tuple[bytes, str]:
        """The content, or else why it is not parsed."""
        try:
            source = access.load_for_parsing(root, path)
        except access.Refused as refusal:
            return b"", refusal.reason
        reason = self.refusal(path, source)
        return b"" if reason else source, reason


class NativeFiles(FileKind[FileFacts]):
    table = "files"

    def holds(self, path: str) -> bool:
        return path.endswith(tree.C_FAMILY)

    def parser(self) -> Callable[[str, bytes], FileFacts]:
        from ousast.source.parsing import parse_file

        return parse_file

    def synchronise(self, database: Database, root: Path, checkpoint: Callable[[], None]) -> None:
        super().synchronise(database, root, checkpoint)
        # The mark outlasts a refresh that was stopped before it got here.
        if database.row("SELECT 1 FROM unresolved"):
            from ousast.source.roles import mark_tests  # An index that is up to date has no use for it.

            with database.transaction():
                database.rows(_RESOLVE_STATIC_MACROS)
                mark_tests(database, root)
                database.rows("DELETE FROM unresolved")

    def insert(self, database: Database, path: str, state: State, facts: FileFacts) -> None:
        stamp, content, refusal = state
        row = os.fsencode(path), stamp, content, tree.is_test(path), tree.is_vendored(path), refusal, facts.cut_short
        [file] = database.row("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id", *row)
        _insert_symbols(database, file, facts)


def _insert_symbols(database: Database, file: int, facts: FileFacts) -> None:
    [free_id] = database.row("SELECT coalesce(max(id), 0) + 1 FROM symbols")
    symbols = list(enumerate(facts.symbols, free_id))
    database.many(
        "INSERT INTO symbols VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (number, file, name, last_component(name), kind, first, last, static, first_word, static, takes_bytes)
            for number, (name, kind, first, last, static, first_word, _, _, takes_bytes) in symbols
        ),
    )
    database.many(
        "INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?)",
        (
            (number, position, name, last_component(name), line, called)
            for number, symbol in symbols
            for position, (name, line, called) in enumerate(symbol.uses)
        ),
    )
    database.many(
        "INSERT INTO sinks VALUES (?, ?, ?, ?, ?)",
        ((number, position, *sink) for number, symbol in symbols for position, sink in enumerate(symbol.sinks)),
    )
    database.many("INSERT INTO declared VALUES (?, ?)", ((file, name) for name in facts.declared))
    included = enumerate(map(os.fsencode, facts.includes))
    database.many(
        "INSERT INTO includes VALUES (?, ?, ?, ?)",
        ((file, position, name, os.path.basename(name)) for position, name in included),
    )
    database.many("INSERT INTO literals VALUES (?, ?, ?)", ((file, *item) for item in facts.literals.items()))
