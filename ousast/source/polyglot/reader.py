"""Keeps the index of definitions and calls for every language but C and C++, and answers queries about them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ousast.source import access, ripgrep, tree
from ousast.source.facts import Call, File, Function, Place, last_component
from ousast.source.polyglot import files
from ousast.source.store import Checkpoint, FactReader
from ousast.storage import Database, digest
from ousast.text import harmless

if TYPE_CHECKING:
    from ousast.source.polyglot.model import Module
    from ousast.source.polyglot.program import Program

_DEFINITIONS = "SELECT name, kind, path, first_line, last_line, stamp FROM definitions JOIN modules ON id = file"
# The rows of the table `rules`: the version of the rules, a mark that the whole tree was parsed, and `_roles_key`.
_RULES_ROW, _WHOLE_TREE_ROW, _ROLES_ROW = 1, 2, 3


class PolyglotFacts(FactReader["Module"]):
    _table = "modules"
    _may_stall = True
    _program: "Program | None" = None

    @property
    def program(self) -> "Program":
        """The object that follows calls and data flow across files. It shows the tree as of the last refresh."""
        from ousast.source.polyglot.program import Program  # `peek` and `search` start faster without this import.

        self._program = self._program or Program(self.database)
        return self._program

    def reads(self, path: str) -> bool:
        return files.language_of(path) is not None

    def refresh_for(self, *paths: str) -> None:
        """Parse only these files, if they have changed, so that a search need not wait for all of a large tree."""
        root = self._root
        if stale := [file for file in self._stale(paths) if not files.in_foreign_folder(root, file)]:
            with self._writing() as checkpoint:
                if all(os.path.isfile(root / file) and not os.path.islink(root / file) for file in stale):
                    self._update({file: tree.stamp(os.lstat(root / file)) for file in stale}, checkpoint)
                else:
                    self._synchronise(checkpoint)

    def content_key(self) -> str:
        """Return a hash that changes whenever the index of the languages other than C and C++ does."""
        rows = self.database.rows("SELECT path, content || cut_short || test FROM modules ORDER BY path")
        rules = self.database.rows("SELECT key FROM rules WHERE id != ? ORDER BY id", _ROLES_ROW)
        return digest(*(part for row in (*rules, *rows) for part in row))

    def files(self) -> list[File]:
        rows = self.database.rows("SELECT path, test, cut_short, refusal, language, lines FROM modules ORDER BY path")
        return [File(os.fsdecode(row[0]), bool(row[1]), False, bool(row[2]), *row[3:]) for row in rows]

    def functions(self) -> list[Function]:
        return _functions(self._rows("1 ORDER BY path, number"))

    def definitions(self, name: str) -> list[Function]:
        return _functions(self._rows_named(name))

    def places(self, name: str, *, may_parse: bool) -> list[Place]:
        """Return every definition of a name. With `may_parse`, first update the index if it has none or is stale."""
        rows = self._rows_named(name)
        is_fresh = rows and self._is_unchanged(os.fsdecode(rows[0][2]), rows[0][5]) and self._has_parsed_whole_tree()
        if may_parse and not is_fresh and not (rows := self._rows_in_likely_files(name)):
            self.refresh()
            rows = self._rows_named(name)
        return list(map(_place, rows))

    def places_in(self, file: str) -> list[Place]:
        return list(map(_place, self._rows("path = ? ORDER BY first_line, number", os.fsencode(file))))

    def names(self) -> list[str]:
        return [name for (name,) in self.database.rows("SELECT DISTINCT short FROM definitions")]

    def function_at(self, file: str, line: int) -> Function | None:
        innermost = "ORDER BY number = 0, first_line DESC, last_line, number DESC"
        rows = self._rows(f"path = ? AND ? BETWEEN first_line AND last_line {innermost}", os.fsencode(file), line)
        return next(iter(_functions(rows)), None)

    def calls(self, function: Function) -> list[Call]:
        """Return the function's calls in source order. A callee that the tree defines is given by its full name."""
        program, found = self.program, []
        if ref := program.ref(function):
            for call in program.calls(ref):
                names = [program.routine(link.callee).name for link in program.links(ref, call)]
                if call.called and not names:
                    names = [call.callee]
                found += [Call(function, name, call.line) for name in names]
        return sorted(dict.fromkeys(found), key=lambda call: call.line)

    def callees(self, function: Function) -> list[Function]:
        program = self.program
        ref = program.ref(function)
        links = (link for call in program.calls(ref) for link in program.links(ref, call)) if ref else ()
        return list(dict.fromkeys(program.function(link.callee) for link in links))

    def all_calls(self) -> list[Call]:
        return [call for function in self.functions() for call in self.calls(function)]

    def callers(self, function: Function) -> list[Call]:
        program = self.program
        links = program.links_to(ref) if (ref := program.ref(function)) else []
        return list(dict.fromkeys(Call(program.function(link.caller), function.name, link.call.line) for link in links))

    def callers_of_deleted(self, file: str, name: str) -> list[Function]:
        return list(map(self.program.function, self.program.unresolved_callers(last_component(name))))

    def _rows_in_likely_files(self, name: str) -> list[Any]:
        """Look for a definition by parsing only the files that contain its name.

        That is far faster than parsing all.
        """
        word = last_component(name.replace(".", "::"))
        if self._has_parsed_whole_tree() or not word.isidentifier():
            return []
        hits = ripgrep.hits(rf"\b{word}\b", str(self._root), fixed=False)
        paths = {os.path.relpath(hit.path, self._root) for hit in hits}
        self.refresh_for(*paths)
        return [row for row in self._rows_named(name) if os.fsdecode(row[2]) in paths]

    def _rows(self, condition: str, *values: object) -> list[Any]:
        return self.database.rows(f"{_DEFINITIONS} WHERE {condition}", *values)

    def _rows_named(self, name: str) -> list[Any]:
        """Return the database rows of the definitions of `name`.

        The index spells `Class.method` as `Class::method`. The dotted form is still tried first, since a handler that
        is named after its URL path may have a dot in its name.
        """
        for spelling in dict.fromkeys([harmless(name), harmless(name).replace(".", "::")]):
            order = "ORDER BY test, name != ?, kind = 'global', path, number"
            rows = self._rows(f"short = ? {order}", last_component(spelling), spelling)
            if fitting := [row for row in rows if f"::{row[0]}".endswith(f"::{spelling}")]:
                return fitting
        return []

    def _has_parsed_whole_tree(self) -> bool:
        """Return whether every file has been parsed once, and not just the files that were asked about."""
        return self._saved_key(_WHOLE_TREE_ROW) is not None

    def _saved_key(self, row_id: int) -> str | None:
        row = self.database.row("SELECT key FROM rules WHERE id = ?", row_id)
        return str(row[0]) if row else None

    def _save_key(self, row_id: int, key: str) -> None:
        self.database.rows("REPLACE INTO rules VALUES (?, ?)", row_id, key)

    def _skips(self, folder: os.DirEntry[str]) -> bool:
        return files.is_foreign(folder)

    def _why_not_parsed(self, path: str, source: bytes) -> str:
        return files.why_not_parsed(path, source)

    def _parser(self) -> Callable[[str, bytes], "Module"]:
        from ousast.source.polyglot.extraction import extract

        return extract

    def _synchronise(self, checkpoint: Checkpoint) -> None:
        super()._synchronise(checkpoint)
        if not self._has_parsed_whole_tree():
            self._save_key(_WHOLE_TREE_ROW, "whole")
        if self._saved_key(_ROLES_ROW) != (key := _roles_key(self.database, self._root)):
            from ousast.source.polyglot.roles import mark_tests  # An index that is up to date does not need this.

            with self.database.transaction():
                mark_tests(self.database, self._root)
                self._save_key(_ROLES_ROW, key)

    def _update(self, stamps: dict[str, str], checkpoint: Checkpoint) -> None:
        self._program = None
        if self._saved_key(_RULES_ROW) != _rules_key():
            with self.database.transaction():
                self.database.rows("DELETE FROM modules")
                self.database.rows("DELETE FROM rules")
                self._save_key(_RULES_ROW, _rules_key())
        super()._update(stamps, checkpoint)

    def _insert(self, path: str, stamp: str, content_key: str, refusal: str, facts: "Module") -> None:
        from ousast.source.polyglot.model import encode

        database, is_test = self.database, not files.is_product(path)
        row = os.fsencode(path), stamp, content_key, refusal, is_test, facts.cut_short, facts.language, facts.lines
        [file] = database.row("INSERT INTO modules VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id", *row)
        database.rows("INSERT INTO flows VALUES (?, ?)", file, encode(facts))
        definitions = [
            (file, number, last_component(name), name, kind, first, last)
            for number, (name, kind, _, first, last) in enumerate(facts.places(path))
            if first
        ]
        database.many("INSERT INTO definitions VALUES (?, ?, ?, ?, ?, ?, ?)", definitions)
        imported = {word for module, name in facts.imports.values() for word in (name, Path(module).stem)}
        database.many("INSERT INTO mentions VALUES (?, ?)", ((name, file) for name in imported.union(facts.called)))


def _place(row: Any) -> Place:
    return Place(row[0], row[1], os.fsdecode(row[2]), row[3], row[4])


def _functions(rows: list[Any]) -> list[Function]:
    places = (_place(row) for row in rows if row[1] == "function")
    return [Function(place.name, place.file, place.first_line, place.last_line, False) for place in places]


def _roles_key(database: Database, root: Path) -> str:
    """Return a hash of everything that decides which files are tests."""
    modules = database.rows("SELECT path, content || id FROM modules ORDER BY path")
    has_c = database.row("SELECT 1 FROM files WHERE NOT test")
    manifests = ("\n".join(access.own_lines(root, name)) for name in files.MANIFESTS if modules)
    return digest(str(has_c), *manifests, *(part for module in modules for part in module))


@cache
def _rules_key() -> str:
    """Return a hash of the languages' rules and this package's code. When it changes, every file is parsed again."""
    sources = [*files.LANGUAGES.iterdir(), *files.LANGUAGES.parent.glob("*.py")]
    return digest(*(source.read_bytes() for source in sorted(sources)))
