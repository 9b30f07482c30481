"""Keeps the index of a tree's C and C++ definitions and calls, and answers queries about them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ousast.source import tree
from ousast.source.facts import Call, File, Function, Place, Sink, last_component, split_line
from ousast.source.store import MIGRATIONS, Checkpoint, FactReader
from ousast.storage import Database, digest
from ousast.text import harmless

if TYPE_CHECKING:
    from ousast.source.c.parsing import FileFacts

_FUNCTION = "s.name, f.path, s.first_line, s.last_line, s.static"
_SYMBOLS = "symbols s JOIN files f ON f.id = s.file"
_BEST_FIRST = "f.vendored, instr('function type global constant macro', s.kind), f.path, s.id"

# A static definition cannot be used from another file, unless it is in a header.
_IN_REACH = "({0}.file = {1}.file OR NOT {0}.static OR {0}.file IN headers)"
_NAMES_FUNCTION = f"""EXISTS (
    SELECT 1 FROM symbols d WHERE d.short = {{0}}.short AND d.kind = 'function'
    AND {_IN_REACH.format("d", "{1}")}
)"""
# The first half finds the functions that a function names itself. The second half finds those that are named by the
# macros and tables that it uses.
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
# A macro may have several definitions. A wrong `static` hides callers, so nearly all of them must say `static`.
_RESOLVE_STATIC_MACROS = """
    WITH static_macros AS (
        SELECT name FROM symbols WHERE kind = 'macro' GROUP BY name HAVING avg(says_static) > 0.8
    )
    UPDATE symbols SET static = NOT static
    WHERE kind = 'function' AND static != (says_static OR first_word IN static_macros)
"""


class CFacts(FactReader["FileFacts"]):
    """Answers questions about C and C++ code alone. Building and fuzzing use it, to avoid parsing other languages."""

    _table = "files"

    def reads(self, path: str) -> bool:
        return path.endswith(tree.C_FAMILY)

    def refresh_for(self, *files: str) -> None:
        """If one of these files has changed, bring the index up to date for all C and C++ files."""
        if self._stale(files):
            self.refresh()

    def content_key(self) -> str:
        """Return a hash that changes whenever the index of C and C++ does."""
        rows = self.database.rows("SELECT path, content FROM files ORDER BY path")
        return digest(*MIGRATIONS, *(part for row in rows for part in row))

    def files(self) -> list[File]:
        rows = self.database.rows("SELECT path, test, vendored, cut_short, refusal FROM files ORDER BY path")
        return [File(os.fsdecode(row[0]), bool(row[1]), bool(row[2]), bool(row[3]), row[4]) for row in rows]

    def test_files(self) -> Callable[[str], bool]:
        """Return a function that says whether a path is a test or an example. Unindexed paths are judged by name."""
        known = {os.fsdecode(path): bool(test) for path, test in self.database.rows("SELECT path, test FROM files")}
        return lambda path: known[path] if path in known else tree.is_test(path)

    def functions(self) -> list[Function]:
        return self._functions("ORDER BY f.path, s.id")

    def definitions(self, name: str) -> list[Function]:
        """Return the functions with this name, or whose qualified name ends in it. Product code comes before tests."""
        return [_function(row) for row in self._named(name, "s.kind = 'function'")]

    def places(self, name: str) -> list[Place]:
        """Return every definition of a name. If none is indexed, or its file has changed, refresh the index first."""
        rows = self._named(name)
        if not rows or not self._is_unchanged(os.fsdecode(rows[0][1]), rows[0][6]):
            self.refresh()
            rows = self._named(name)
        return [Place(row[0], row[5], os.fsdecode(row[1]), row[2], row[3]) for row in rows]

    def places_in(self, file: str) -> list[Place]:
        query = f"SELECT s.name, s.kind, s.first_line, s.last_line FROM {_SYMBOLS} WHERE f.path = ? ORDER BY 3, s.id"
        return [Place(name, kind, file, *lines) for name, kind, *lines in self.database.rows(query, os.fsencode(file))]

    def functions_meant(self, ref: str) -> list[Function]:
        """Return the functions that `ref` stands for, which is a name or FILE:LINE."""
        file, line = split_line(ref)
        return [*filter(None, [self.function_at(file, line)])] if line else self.definitions(ref)

    def names(self) -> list[str]:
        """Return every name that the C and C++ files define, without its class or namespace."""
        return [name for (name,) in self.database.rows("SELECT DISTINCT short FROM symbols ORDER BY 1")]

    def function_at(self, file: str, line: int) -> Function | None:
        clause = "AND f.path = ? AND s.first_line <= ?2 AND s.last_line >= ?2 ORDER BY s.first_line DESC, s.id"
        return next(iter(self._functions(clause, os.fsencode(file), line)), None)

    def calls(self, function: Function) -> list[Call]:
        """Return the calls that a function makes, in source order.

        Taking another function's address counts as a call, even if that happens in a macro or a table that it uses.
        """
        mine = "f.path = ?1 AND s.first_line = ?2 AND s.name = ?3"
        return self._calls(mine, mine, os.fsencode(function.file), function.first_line, function.name)

    def callees(self, function: Function) -> list[Function]:
        named = (found for call in self.calls(function) for found in self.definitions(call.callee))
        return list(dict.fromkeys(found for found in named if found.file == function.file or not found.static))

    def all_calls(self) -> list[Call]:
        return self._calls("1", "1")

    def callers(self, function: Function) -> list[Call]:
        """Return the calls that may reach this function. A call of a method is matched by name, not by type."""
        calls = self._calls("u.short = ?1", "v.short = ?1", last_component(function.name))
        shadowed = {rival.file for rival in self.definitions(function.name) if rival.static}
        reach = self._includers(function.file) if function.static else {call.caller.file for call in calls}
        files = (reach - shadowed) | {function.file}
        return [call for call in calls if call.caller.file in files and _fits(function.name, call.callee)]

    def callers_of_deleted(self, file: str, name: str) -> list[Function]:
        calls = [] if self.definitions(name) else self.callers(Function(name, file, 0, 0, False))
        return [call.caller for call in calls]

    def users(self, name: str) -> list[Function]:
        """Return the functions that use the macro, constant or variable `name`, directly or through other macros."""
        names = """
            WITH RECURSIVE names (short) AS (
                SELECT ? UNION SELECT via.short FROM names JOIN uses USING (short)
                JOIN symbols via ON via.id = owner AND via.kind = 'macro'
            ) SELECT owner FROM uses WHERE short IN names
        """
        return self._functions(f"AND s.id IN ({names}) ORDER BY f.path, s.id", last_component(name))

    def includes(self) -> list[tuple[str, str]]:
        """Return each #include as the including file and the included name."""
        query = "SELECT path, name FROM includes JOIN files ON id = file ORDER BY path, position"
        return [(os.fsdecode(file), os.fsdecode(name)) for file, name in self.database.rows(query)]

    def literals(self) -> list[bytes]:
        """Return the non-test code's strings and numbers, for the fuzzer's dictionary.

        Values that the code compares something with come first, and then values in tables.
        """
        query = """
            SELECT value FROM literals JOIN files ON id = file WHERE NOT test
            GROUP BY value ORDER BY min(vendored), min(rank), value
        """
        return [value for (value,) in self.database.rows(query)]

    def sinks(self) -> dict[Function, list[Sink]]:
        by_owner = defaultdict(list)
        with self.unchanging():
            for row in self.database.rows("SELECT owner, line, operation, unchecked FROM sinks ORDER BY 1, position"):
                by_owner[row[0]].append(Sink._make(row[1:]))
            owners = self._functions("AND s.id IN (SELECT owner FROM sinks) ORDER BY s.id")
        return dict(zip(owners, by_owner.values(), strict=True))

    def _parser(self) -> Callable[[str, bytes], "FileFacts"]:
        from ousast.source.c.parsing import parse_file

        return parse_file

    def _synchronise(self, checkpoint: Checkpoint) -> None:
        super()._synchronise(checkpoint)
        # A trigger adds this row whenever a file changes, so it outlasts a refresh that was stopped before this step.
        if self.database.row("SELECT 1 FROM unresolved"):
            from ousast.source.c.roles import mark_tests  # An index that is up to date does not need this import.

            with self.database.transaction():
                self.database.rows(_RESOLVE_STATIC_MACROS)
                mark_tests(self.database, self._root)
                self.database.rows("DELETE FROM unresolved")

    def _insert(self, path: str, stamp: str, content_key: str, refusal: str, facts: "FileFacts") -> None:
        roles = tree.is_test(path), tree.is_vendored(path)
        row = os.fsencode(path), stamp, content_key, *roles, refusal, facts.cut_short
        [file] = self.database.row("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id", *row)
        _insert_symbols(self.database, file, facts)

    def _functions(self, clause: str, *values: object) -> list[Function]:
        query = f"SELECT {_FUNCTION} FROM {_SYMBOLS} WHERE s.kind = 'function' {clause}"
        return list(map(_function, self.database.rows(query, *values)))

    def _named(self, name: str, condition: str = "1") -> list[Any]:
        query = f"""
            SELECT {_FUNCTION}, s.kind, f.stamp, f.test FROM {_SYMBOLS}
            WHERE s.short = ? AND {condition} ORDER BY {_BEST_FIRST}
        """
        found = self.database.rows(query, harmless(last_component(name)))
        rows = [row for row in found if _fits(row[0], name)]
        return sorted(rows, key=lambda row: (row[7], row[0] != name))

    def _calls(self, direct: str, indirect: str, *values: object) -> list[Call]:
        rows = self.database.rows(_CALLS.format(direct=direct, indirect=indirect), *values)
        return list(dict.fromkeys(Call(_function(row), row[5], row[6]) for row in rows))

    def _includers(self, file: str) -> set[str]:
        """Return the files that include `file`, directly or through other files."""
        query = "SELECT path FROM includes JOIN files ON id = file WHERE basename = ?"
        found: set[str] = set()
        waiting = [file]
        while waiting:
            rows = self.database.rows(query, os.fsencode(os.path.basename(waiting.pop())))
            fresh = {os.fsdecode(path) for (path,) in rows} - found
            found |= fresh
            waiting += fresh
        return found


def _function(row: Iterable[Any]) -> Function:
    name, path, first_line, last_line, static, *_ = row
    return Function(name, os.fsdecode(path), first_line, last_line, bool(static))


def _fits(defined: str, wanted: str) -> bool:
    """Return whether a name such as `ns::f` in a definition may be the name `wanted`.

    `defined` may be the shorter of the two, when `using` or a macro supplies its namespace.
    """
    return f"::{defined}".endswith(f"::{wanted}") or ("::" in defined and wanted.endswith(f"::{defined}"))


def _insert_symbols(database: Database, file: int, facts: "FileFacts") -> None:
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
