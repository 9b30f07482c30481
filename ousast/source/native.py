"""Questions about a tree's C and C++. Answers are as of the last `refresh`, in a fixed order."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ousast.errors import Cancelled
from ousast.source import store, tree
from ousast.source.caps import harmless
from ousast.source.facts import Call, File, Function, Place, last_component, split_line
from ousast.storage import Database, locked
from ousast.workspace import Target

_LOCK_POLL_SECONDS = 0.02
_FUNCTION = "s.name, f.path, s.first_line, s.last_line, s.static"
_SYMBOLS = "symbols s JOIN files f ON f.id = s.file"
_BEST_FIRST = "f.vendored, instr('function type global constant macro', s.kind), f.path, s.id"

# A static definition is out of reach from another file, unless its own is made to be included.
_IN_REACH = "({0}.file = {1}.file OR NOT {0}.static OR {0}.file IN headers)"
_NAMES_FUNCTION = f"""EXISTS (
    SELECT 1 FROM symbols d WHERE d.short = {{0}}.short AND d.kind = 'function'
    AND {_IN_REACH.format("d", "{1}")}
)"""
# First what a function names itself, then the functions named by the macros and tables that it uses.
_CALLS = f"""
    WITH headers AS (SELECT id FROM files WHERE CAST(path AS TEXT) GLOB '*.[hi]*')
    SELECT {_FUNCTION}, u.name, u.line, s.id, u.position, -1
    FROM {_SYMBOLS} JOIN uses u ON u.owner = s.id
    WHERE s.kind = 'function' AND (u.called OR {_NAMES_FUNCTION.format("u", "s")}) AND {{direct}}
    UNION ALL
    SELECT {_FUNCTION}, v.name, u.line, s.id, u.position, v.position
    FROM {_SYMBOLS} JOIN uses u ON u.owner = s.id
    JOIN symbols via ON via.short = u.short AND via.kind IN ('macro', 'global')
    JOIN uses v ON v.owner = via.id
    WHERE s.kind = 'function' AND {_IN_REACH.format("via", "s")} AND {_NAMES_FUNCTION.format("v", "via")}
    AND {{indirect}}
    ORDER BY 2, 8, 9, 10, 6
"""


class NativeIndex:
    """Threads may share one, and any number of processes may each have their own."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._database = Database(target.folder / "facts.db", store.MIGRATIONS)

    def refresh(self, stopping: Callable[[], bool] = bool) -> None:
        """Raises Cancelled soon after `stopping` says so, and keeps what has been parsed."""
        self._synchronise(store.NativeFiles(), stopping)

    def refresh_for(self, *files: str) -> None:
        """Refresh only if one of them has changed, which takes one query and one stat to tell."""
        if self._stale(store.NativeFiles(), files):
            self._synchronise(store.NativeFiles())

    def close(self) -> None:
        self._database.close()

    def files(self) -> list[File]:
        rows = self._database.rows("SELECT path, test, vendored, cut_short, refusal FROM files ORDER BY path")
        return [File(os.fsdecode(row[0]), bool(row[1]), bool(row[2]), bool(row[3]), row[4]) for row in rows]

    def test_files(self) -> Callable[[str], bool]:
        """Return a test for whether a path is a test or an example. A file that is not indexed goes by its name."""
        known = {os.fsdecode(path): bool(test) for path, test in self._database.rows("SELECT path, test FROM files")}
        return lambda path: known[path] if path in known else tree.is_test(path)

    def functions(self) -> list[Function]:
        return self._functions("ORDER BY f.path, s.id")

    def definitions(self, name: str) -> list[Function]:
        """The functions with this name, or whose qualified name ends in it; product code before tests."""
        return [_function(row) for row in self._named(name, "s.kind = 'function'")]

    def places(self, name: str) -> list[Place]:
        """Like `definitions`, for names of every kind. It refreshes after a miss or a stale hit."""
        rows = self._named(name)
        if not rows or not self._unchanged(os.fsdecode(rows[0][1]), rows[0][6]):
            self._synchronise(store.NativeFiles())
            rows = self._named(name)
        return [Place(row[0], row[5], os.fsdecode(row[1]), row[2], row[3]) for row in rows]

    def places_in(self, file: str) -> list[Place]:
        query = f"SELECT s.name, s.kind, s.first_line, s.last_line FROM {_SYMBOLS} WHERE f.path = ? ORDER BY 3, s.id"
        return [Place(name, kind, file, *lines) for name, kind, *lines in self._database.rows(query, os.fsencode(file))]

    def functions_meant(self, ref: str) -> list[Function]:
        """By a name, or by FILE:LINE."""
        file, line = split_line(ref)
        return [*filter(None, [self.function_at(file, line)])] if line else self.definitions(ref)

    def names(self) -> list[str]:
        """Every defined name, without its qualifiers."""
        return [name for (name,) in self._database.rows("SELECT DISTINCT short FROM symbols ORDER BY 1")]

    def function_at(self, file: str, line: int) -> Function | None:
        clause = "AND f.path = ? AND s.first_line <= ?2 AND s.last_line >= ?2 ORDER BY s.first_line DESC, s.id"
        return next(iter(self._functions(clause, os.fsencode(file), line)), None)

    def calls(self, function: Function) -> list[Call]:
        """In source order. Taking a function's address counts, also through a macro or a table."""
        mine = "f.path = ?1 AND s.first_line = ?2 AND s.name = ?3"
        return self._calls(mine, mine, os.fsencode(function.file), function.first_line, function.name)

    def all_calls(self) -> list[Call]:
        return self._calls("1", "1")

    def callers(self, function: Function) -> list[Call]:
        """The calls that may mean this function. Those of methods are matched by name, not by type."""
        calls = self._calls("u.short = ?1", "v.short = ?1", last_component(function.name))
        shadowed = {rival.file for rival in NativeIndex.definitions(self, function.name) if rival.static}
        reach = self._includers(function.file) if function.static else {call.caller.file for call in calls}
        files = (reach - shadowed) | {function.file}
        return [call for call in calls if call.caller.file in files and _fits(function.name, call.callee)]

    def users(self, name: str) -> list[Function]:
        """Return the functions that use a macro, a constant or a variable, also through other macros."""
        names = """
            WITH RECURSIVE names (short) AS (
                SELECT ? UNION SELECT via.short FROM names JOIN uses USING (short)
                JOIN symbols via ON via.id = owner AND via.kind = 'macro'
            ) SELECT owner FROM uses WHERE short IN names
        """
        return self._functions(f"AND s.id IN ({names}) ORDER BY f.path, s.id", last_component(name))

    def includes(self) -> list[tuple[str, str]]:
        query = "SELECT path, name FROM includes JOIN files ON id = file ORDER BY path, position"
        return [(os.fsdecode(file), os.fsdecode(name)) for file, name in self._database.rows(query)]

    def literals(self) -> list[bytes]:
        """A fuzzing dictionary from the product's code: compared values first, then those in tables."""
        query = """
            SELECT value FROM literals JOIN files ON id = file WHERE NOT test
            GROUP BY value ORDER BY min(vendored), min(rank), value
        """
        return [value for (value,) in self._database.rows(query)]

    def _synchronise(self, kind: store.FileKind[Any], stopping: Callable[[], bool] = bool) -> None:
        with self._writing(stopping) as checkpoint:
            kind.synchronise(self._database, self._target.source, checkpoint)

    @contextmanager
    def _writing(self, stopping: Callable[[], bool] = bool) -> Iterator[Callable[[], None]]:
        def checkpoint() -> None:
            if stopping():
                raise Cancelled("Stopped.")

        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(locked(self._target.folder / "facts.lock", wait=False))
                    break
                except BlockingIOError:
                    checkpoint()
                    time.sleep(_LOCK_POLL_SECONDS)
            yield checkpoint

    def _stale(self, kind: store.FileKind[Any], files: Iterable[str]) -> list[str]:
        query = f"SELECT stamp FROM {kind.table} WHERE path = ?"
        rows = {file: self._database.row(query, os.fsencode(file)) for file in files if kind.holds(file)}
        return [file for file, row in rows.items() if not row or not self._unchanged(file, row[0])]

    def _functions(self, clause: str, *values: object) -> list[Function]:
        query = f"SELECT {_FUNCTION} FROM {_SYMBOLS} WHERE s.kind = 'function' {clause}"
        return list(map(_function, self._database.rows(query, *values)))

    def _named(self, name: str, condition: str = "1") -> list[Any]:
        query = f"""
            SELECT {_FUNCTION}, s.kind, f.stamp, f.test FROM {_SYMBOLS}
            WHERE s.short = ? AND {condition} ORDER BY {_BEST_FIRST}
        """
        found = self._database.rows(query, harmless(last_component(name)))
        rows = [row for row in found if _fits(row[0], name)]
        return sorted(rows, key=lambda row: (row[7], row[0] != name))

    def _calls(self, direct: str, indirect: str, *values: object) -> list[Call]:
        rows = self._database.rows(_CALLS.format(direct=direct, indirect=indirect), *values)
        return list(dict.fromkeys(Call(_function(row), row[5], row[6]) for row in rows))

    def _includers(self, file: str) -> set[str]:
        """The files that include `file`, however indirectly."""
        query = "SELECT path FROM includes JOIN files ON id = file WHERE basename = ?"
        found: set[str] = set()
        waiting = [file]
        while waiting:
            rows = self._database.rows(query, os.fsencode(os.path.basename(waiting.pop())))
            fresh = {os.fsdecode(path) for (path,) in rows} - found
            found |= fresh
            waiting += fresh
        return found

    def _unchanged(self, file: str, stamp: str) -> bool:
        try:
            return tree.stamp(os.lstat(self._target.source / file)) == stamp
        except OSError:
            return False


def _function(row: Iterable[Any]) -> Function:
    name, path, first_line, last_line, static, *_ = row
    return Function(name, os.fsdecode(path), first_line, last_line, bool(static))


def _fits(defined: str, wanted: str) -> bool:
    """A definition's name may be the shorter one, when `using` or a macro supplies its namespace."""
    return f"::{defined}".endswith(f"::{wanted}") or ("::" in defined and wanted.endswith(f"::{defined}"))
