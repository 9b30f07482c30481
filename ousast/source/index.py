"""Questions about a tree's definitions and calls, in every language. C and C++ come first in each answer."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ousast.source import tree
from ousast.source.caps import harmless
from ousast.source.facts import Call, File, Function, Place, last_component
from ousast.source.native import NativeIndex
from ousast.source.polyglot.files import in_foreign_folder, language_of
from ousast.source.polyglot.tables import Modules
from ousast.storage import digest

if TYPE_CHECKING:
    from ousast.source.polyglot.program import Program

__all__ = ["Call", "Function", "Index", "Place"]

_DEFINITIONS = "SELECT name, kind, path, first_line, last_line, stamp FROM definitions JOIN modules ON id = file"


class Index(NativeIndex):
    """What builds or fuzzes the tree takes a `NativeIndex`, which neither parses nor shows the other languages."""

    _program: "Program | None" = None

    @property
    def program(self) -> "Program":
        """The data flow and the calls of all but C and C++."""
        from ousast.source.polyglot.program import Program  # Reading and searching have no time to load it.

        self._program = self._program or Program(self._database)
        return self._program

    def refresh(self, stopping: Callable[[], bool] = bool) -> None:
        super().refresh(stopping)
        self._program = None
        self._synchronise(Modules(), stopping)

    def refresh_for(self, *files: str) -> None:
        """Outside C and C++ only these are parsed, as a search should not wait for all of a large tree."""
        super().refresh_for(*files)
        root = self._target.source
        if stale := [file for file in self._stale(Modules(), files) if not in_foreign_folder(root, file)]:
            self._program = None
            with self._writing() as checkpoint:
                if all(os.path.isfile(root / file) and not os.path.islink(root / file) for file in stale):
                    stamps = {file: tree.stamp(os.lstat(root / file)) for file in stale}
                    Modules().update(self._database, root, stamps, checkpoint)
                else:
                    Modules().synchronise(self._database, root, checkpoint)

    def modules_key(self) -> str:
        """Changes whenever the facts outside C and C++ do."""
        rows = self._database.rows("SELECT path, content || cut_short || test FROM modules ORDER BY path")
        rules = self._database.rows("SELECT key FROM rules WHERE id < 3 ORDER BY id")
        return digest(*(part for row in (*rules, *rows) for part in row))

    def files(self) -> list[File]:
        rows = self._database.rows("SELECT path, test, cut_short, refusal, language, lines FROM modules ORDER BY path")
        return super().files() + [
            File(os.fsdecode(row[0]), bool(row[1]), False, bool(row[2]), *row[3:]) for row in rows
        ]

    def functions(self) -> list[Function]:
        return super().functions() + _functions(self._rows("1 ORDER BY path, number"))

    def definitions(self, name: str) -> list[Function]:
        return super().definitions(name) + _functions(self._rows_named(name))

    def places(self, name: str) -> list[Place]:
        native, rows = super().places(name), self._rows_named(name)
        is_fresh = rows and self._unchanged(os.fsdecode(rows[0][2]), rows[0][5]) and Modules().is_whole(self._database)
        if not (native or is_fresh):
            rows = self._rows_in_likely_files(name)
            if not rows:
                self._program = None
                self._synchronise(Modules())
                rows = self._rows_named(name)
        return native + list(map(_place, rows))

    def places_in(self, file: str) -> list[Place]:
        rows = self._rows("path = ? ORDER BY first_line, number", os.fsencode(file))
        return super().places_in(file) + list(map(_place, rows))

    def names(self) -> list[str]:
        others = (name for (name,) in self._database.rows("SELECT DISTINCT short FROM definitions"))
        return sorted({*super().names(), *others})

    def function_at(self, file: str, line: int) -> Function | None:
        if not language_of(file):
            return super().function_at(file, line)
        innermost = "ORDER BY number = 0, first_line DESC, last_line, number DESC"
        rows = self._rows(f"path = ? AND ? BETWEEN first_line AND last_line {innermost}", os.fsencode(file), line)
        return next(iter(_functions(rows)), None)

    def calls(self, function: Function) -> list[Call]:
        """In source order. Outside C and C++, a callee that the tree defines goes by its full name."""
        if not language_of(function.file):
            return super().calls(function)
        program, found = self.program, []
        if ref := program.ref(function):
            for call in program.calls(ref):
                names = [program.routine(link.callee).name for link in program.links(ref, call)]
                found += [Call(function, name, call.line) for name in names or [call.callee] * call.called]
        return sorted(dict.fromkeys(found), key=lambda call: call.line)

    def callees(self, function: Function) -> list[Function]:
        """The functions of the tree that it may call."""
        if not language_of(function.file):
            meant = (found for call in self.calls(function) for found in NativeIndex.definitions(self, call.callee))
            return list(dict.fromkeys(found for found in meant if found.file == function.file or not found.static))
        program = self.program
        ref = program.ref(function)
        links = (link for call in program.calls(ref) for link in program.links(ref, call)) if ref else ()
        return list(dict.fromkeys(program.function(link.callee) for link in links))

    def all_calls(self) -> list[Call]:
        others = _functions(self._rows("1 ORDER BY path, number"))
        return super().all_calls() + [call for function in others for call in self.calls(function)]

    def callers(self, function: Function) -> list[Call]:
        if not language_of(function.file):
            return super().callers(function)
        program = self.program
        links = program.links_to(ref) if (ref := program.ref(function)) else []
        return list(dict.fromkeys(Call(program.function(link.caller), function.name, link.call.line) for link in links))

    def callers_of_deleted(self, file: str, name: str) -> list[Function]:
        """Those that still call it by name, and now reach nothing in the tree."""
        if language_of(file):
            return list(map(self.program.function, self.program.calling_in_vain(last_component(name))))
        calls = [] if super().definitions(name) else super().callers(Function(name, file, 0, 0, False))
        return [call.caller for call in calls]

    def _rows_in_likely_files(self, name: str) -> list[Any]:
        """Until all of a large tree has been parsed, the files that spell the name are parsed far sooner."""
        word, root = last_component(name.replace(".", "::")), self._target.source
        if Modules().is_whole(self._database) or not word.isidentifier():
            return []
        from ousast.source import ripgrep

        files = {os.path.relpath(hit.path, root) for hit in ripgrep.hits(rf"\b{word}\b", str(root), fixed=False)}
        self.refresh_for(*filter(language_of, files))
        return [row for row in self._rows_named(name) if os.fsdecode(row[2]) in files]

    def _rows(self, condition: str, *values: object) -> list[Any]:
        return self._database.rows(f"{_DEFINITIONS} WHERE {condition}", *values)

    def _rows_named(self, name: str) -> list[Any]:
        """`Class.method` will do for `Class::method`, but a route's name may have a dot of its own."""
        for spelling in dict.fromkeys([harmless(name), harmless(name).replace(".", "::")]):
            order = "ORDER BY test, name != ?, kind = 'global', path, number"
            rows = self._rows(f"short = ? {order}", last_component(spelling), spelling)
            if fitting := [row for row in rows if f"::{row[0]}".endswith(f"::{spelling}")]:
                return fitting
        return []


def _place(row: Any) -> Place:
    return Place(row[0], row[1], os.fsdecode(row[2]), row[3], row[4])


def _functions(rows: list[Any]) -> list[Function]:
    places = (_place(row) for row in rows if row[1] == "function")
    return [Function(place.name, place.file, place.first_line, place.last_line, False) for place in places]
