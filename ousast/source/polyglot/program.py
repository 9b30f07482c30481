"""Works out which functions each call may reach, across files. A file's record is loaded only when needed."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from ousast.source.facts import Function, last_component
from ousast.source.polyglot.imports import ImportLayout
from ousast.source.polyglot.model import SELF, Invocation, Module, Routine, calls_of, decode, last_name, unpack_calls
from ousast.source.polyglot.rules import Rules, rules_of
from ousast.storage import Database
from ousast.text import harmless

_LIKELY, _GUESSED = 0.9, 0.6
_MOST_MEANINGS = 3
_MOST_OVERRIDES = 20
_MOST_HOPS = 4
_SHORTEST_HINT = 3
_MOST_UNPACKED, _MOST_REMEMBERED = 2048, 1 << 15


class Ref(NamedTuple):
    file: str
    number: int


class Link(NamedTuple):
    caller: Ref
    call: Invocation
    callee: Ref
    certainty: float


class _Definition(NamedTuple):
    ref: Ref
    name: str
    is_type: bool


class Program:
    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.rows("SELECT path, language, test FROM modules WHERE refusal = '' ORDER BY path")
        self._languages = {os.fsdecode(path): language for path, language, _ in rows}
        self.product = dict.fromkeys(os.fsdecode(path) for path, _, test in rows if not test)
        self.module = cache(self._module)
        self.links_to = cache(self._links_to)
        self.meanings = lru_cache(_MOST_REMEMBERED)(self._meanings)
        self._defined = cache(self._definitions)
        self.calls = lru_cache(_MOST_UNPACKED)(self._calls)
        self._visible_in = cache(self._definitions_in)
        self._aliases = cache(self._find_aliases)
        self._classes = cache(self._find_classes)
        self._sites = cache(self._find_sites)

    def rules(self, file: str) -> Rules:
        return rules_of(self._languages[file])

    def routine(self, ref: Ref) -> Routine:
        return self.module(ref.file).routines[ref.number]

    def function(self, ref: Ref) -> Function:
        routine = self.routine(ref)
        return Function(routine.name, ref.file, routine.first_line, routine.last_line, False)

    def refs(self, file: str) -> list[Ref]:
        return [Ref(file, number) for number, routine in enumerate(self.module(file).routines) if routine.first_line]

    def ref(self, function: Function) -> Ref | None:
        routines = self.module(function.file).routines if function.file in self._languages else []
        there = (number for number, one in enumerate(routines) if one.first_line == function.first_line > 0)
        refs = (Ref(function.file, number) for number in there)
        return next((ref for ref in refs if self.function(ref) == function), None)

    def links(self, caller: Ref, call: Invocation) -> list[Link]:
        callees, certainty = self.meanings(caller, call.callee, call.receiver_type)
        return [Link(caller, call, callee, certainty) for callee in callees if call.called or certainty > _GUESSED]

    def unresolved_callers(self, name: str) -> list[Ref]:
        """Return the functions that call `name` but reach no definition. A common name such as `get` gives none."""
        return [
            caller
            for caller, _, call in self._calls_of(name, False)
            if call.called and not self.links(caller, call) and not self.rules(caller.file).fits("commonplace", name)
        ]

    def _links_to(self, callee: Ref, product_only: bool = False) -> list[Link]:
        routine = self.routine(callee)
        name = routine.owner if self._is_constructor(callee) else last_component(routine.name)
        names = {name, last_component(routine.name), "new" if name == routine.owner else name}
        stem = harmless(os.path.basename(self._layout.key(callee.file)))
        sites = {site for word in {*names, stem} for site in self._sites(word, product_only).get(callee, [])}
        links = (
            next(link for link in self.links(caller, self.calls(caller)[position]) if link.callee == callee)
            for caller, position in sorted(sites)
        )
        return sorted(links, key=lambda link: (link.caller, link.call.line))

    def _find_sites(self, name: str, product_only: bool) -> dict[Ref, list[tuple[Ref, int]]]:
        """Map each function that a call of `name` reaches to those calls, as (caller, the call's position in it)."""
        found = defaultdict(list)
        for caller, position, call in self._calls_of(name, product_only):
            for link in self.links(caller, call):
                found[link.callee].append((caller, position))
        return found

    def _calls_of(self, name: str, product_only: bool) -> Iterator[tuple[Ref, int, Invocation]]:
        """Yield the calls of a function or method named `name`, including those made through an import's alias."""
        query = "SELECT path FROM mentions JOIN modules ON id = file WHERE name = ? AND NOT (test AND ?) ORDER BY path"
        for (path,) in self._database.rows(query, name, product_only):
            file = sys.intern(os.fsdecode(path))
            for number, position, call in calls_of(self.module(file), name, self._aliases(file).get(name, [])):
                yield Ref(file, number), position, call

    def _find_aliases(self, file: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for alias, (module, name) in self.module(file).imports.items():
            found[name or os.path.splitext(os.path.basename(module))[0]].append(alias)
        return found

    def _calls(self, ref: Ref) -> list[Invocation]:
        return unpack_calls(self.module(ref.file).calls[ref.number])

    def _module(self, file: str) -> Module:
        row = self._database.row("SELECT facts FROM flows JOIN modules ON id = file WHERE path = ?", os.fsencode(file))
        return decode(row[0]) if row else Module(self._languages[file], 0, False, {}, [], [], [], [])

    @cached_property
    def _layout(self) -> ImportLayout:
        return ImportLayout(self._languages)

    def _definitions(self, short: str) -> list[_Definition]:
        query = """
            SELECT path, number, name, kind = 'type' FROM definitions JOIN modules ON id = file
            WHERE short = ? AND kind != 'global' ORDER BY path, number
        """
        rows = self._database.rows(query, short)
        found = (_Definition(Ref(os.fsdecode(path), number), name, is_type) for path, number, name, is_type in rows)
        return [definition for definition in found if definition.ref.file in self._languages]

    def _visible(self, file: str, short: str) -> list[_Definition]:
        """Return the definitions of the name `short` that code in `file` can call.

        Product code cannot call tests, and no code can call a language with another runtime, as from Python to Node.
        """
        return self._visible_in(self.rules(file).runtime, file in self.product, short)

    def _definitions_in(self, runtime: str, product_only: bool, short: str) -> list[_Definition]:
        return [
            found
            for found in self._defined(short)
            if self.rules(found.ref.file).runtime == runtime and (found.ref.file in self.product or not product_only)
        ]

    def _meanings(self, caller: Ref, path: str, receiver_type: str = "") -> tuple[list[Ref], float]:
        """Return the functions that a name such as `db.run` may mean in `caller`, and a certainty from 0 to 1."""
        receiver, _, name = path.rpartition(".")
        if not receiver:
            return self._callable(self._by_name(caller, name)), 1
        if not self._defined(name) and name != "new":
            return [], 1
        first, *between = receiver.split(".")
        home = caller.file, self.routine(caller).owner
        if receiver == SELF:
            return self._methods(*home, name) + self._overrides(home, name), 1
        if receiver in ("super", "super()"):
            return self._methods(*home, name, inherited=True), 1
        if first in self.module(caller.file).imports:
            module, inner = self.module(caller.file).imports[first]
            files = self._layout.files(caller.file, module, [*filter(None, [inner]), *between])
            if found := self._offered(caller.file, files, name, last_name(receiver).removesuffix("()")):
                return self._callable(found), 1
            if not files or not between:
                return [], 1
        owner = receiver_type or last_name(receiver.removesuffix("()").removesuffix(".new"))
        if methods := self._methods(caller.file, owner, name):
            return methods, 1
        if receiver_type and receiver_type in self.module(caller.file).imports and not self._defined(receiver_type):
            return [], 1
        return self._guess(caller.file, owner, name)

    def _by_name(self, caller: Ref, name: str) -> list[_Definition]:
        rules, routine, imports = self.rules(caller.file), self.routine(caller), self.module(caller.file).imports
        if name in routine.parameters:
            return []
        if rules.implicit_self and (methods := self._methods(caller.file, routine.owner, name)):
            return [_Definition(method, name, False) for method in methods]
        free = [found for found in self._visible(caller.file, name) if not self._owner(found)]
        if own := [found for found in free if found.ref.file == caller.file]:
            enclosing = [one for one in own if f"{routine.name}::".startswith(one.name.removesuffix(name))]
            return sorted(enclosing, key=lambda one: -len(one.name))[:1]
        if name in imports:
            module, inner = imports[name]
            files = self._layout.files(caller.file, module, [])
            words = [inner] if inner else [name, "exports", "default"]
            return next(filter(None, (self._offered(caller.file, files, word) for word in words)), [])
        wildcards = (module for alias, (module, _) in imports.items() if alias.startswith("*"))
        reach = {file for module in wildcards for file in self._layout.files(caller.file, module, [])}
        folder = os.path.dirname(caller.file) if rules.scope != "file" else None
        near = [one for one in free if one.ref.file in reach or os.path.dirname(one.ref.file) == folder]
        return near or (free if rules.scope == "tree" else [])

    def _offered(self, file: str, files: list[str], name: str, owner: str = "", hops: int = 0) -> list[_Definition]:
        """Return the definitions of `name` that `files` hold, or that they import and export again."""
        found = [one for one in self._visible(file, name) if one.ref.file in files]
        fitting = [one for one in found if self._owner(one) == owner] or [one for one in found if not self._owner(one)]
        if fitting or (found and owner) or hops == _MOST_HOPS:
            return fitting or found
        for relay in files[:_MOST_MEANINGS]:
            for alias, (module, inner) in self.module(relay).imports.items():
                if alias in (name, owner) or alias.startswith("*"):
                    word = inner if inner and alias == name else name
                    found += self._offered(file, self._layout.files(relay, module, []), word, owner, hops + 1)
        return found

    def _methods(self, file: str, owner: str, name: str, *, inherited: bool = False) -> list[Ref]:
        """Return the methods called `name` in the class `owner`, or else in its nearest base class that has any.

        The name `owner` is looked up as code in `file` would see it.
        """
        if name == "new" and (constructors := self._callable(self._classes(file, owner))):
            return constructors
        methods = self._visible(file, name) if owner else []
        for home, kind in list(self._lineage(file, owner))[1 if inherited else 0 :] if methods else []:
            own = [one.ref for one in methods if not one.is_type and one.name.split("::")[-2:-1] == [kind]]
            if near := [ref for ref in own if ref.file == home or self._shares_classes(ref.file, home)]:
                return near[:_MOST_MEANINGS]
        return []

    def _overrides(self, base: tuple[str, str], name: str) -> list[Ref]:
        rivals = self._visible(base[0], name)
        return [
            one.ref
            for one in (rivals if len(rivals) <= _MOST_OVERRIDES else [])
            if self._owner(one) and base in list(self._lineage(one.ref.file, self._owner(one)))[1:]
        ]

    def _shares_classes(self, one: str, other: str) -> bool:
        scope = self.rules(one).scope
        return scope == "tree" or (scope == "folder" and os.path.dirname(one) == os.path.dirname(other))

    def _lineage(self, file: str, name: str, hops: int = 0) -> Iterator[tuple[str, str]]:
        """Yield the file and the name of a class, and then those of its base classes."""
        classes = self._classes(file, name)
        if not classes:
            yield file, name
        for found in classes[:1]:
            module = self.module(found.ref.file)
            yield found.ref.file, name
            bases = module.declarations[found.ref.number - len(module.routines)].bases
            for base in bases[:_MOST_MEANINGS] if hops < _MOST_HOPS else []:
                yield from self._lineage(found.ref.file, base, hops + 1)

    def _find_classes(self, file: str, name: str) -> list[_Definition]:
        classes = [found for found in self._visible(file, name) if found.is_type]
        if own := [found for found in classes if found.ref.file == file]:
            return own
        if classes and name in (imports := self.module(file).imports):
            offered = self._offered(file, self._layout.files(file, imports[name][0], []), name)
            return [found for found in offered if found.is_type]
        return classes if len(classes) == 1 else []

    def _guess(self, file: str, receiver: str, name: str) -> tuple[list[Ref], float]:
        """Guess which methods `receiver.name()` calls when the object's type is unknown. Return them and a certainty.

        Those in a class or file that is named like `receiver` are preferred. Failing that, all methods called `name`
        are taken, if there are few.
        """
        found = [one for one in self._visible(file, name) if not one.is_type and (one.name == name or self._owner(one))]
        hint = _letters(receiver)
        alike = [
            one.ref
            for one in found
            if len(hint) >= _SHORTEST_HINT
            and hint in _letters(self._owner(one) or os.path.basename(self._layout.key(one.ref.file)))
        ]
        if 0 < len(alike) <= _MOST_MEANINGS:
            return alike, _LIKELY
        methods = [one.ref for one in found if self._owner(one)]
        is_telling = len(methods) <= _MOST_MEANINGS and not self.rules(file).fits("commonplace", name)
        return methods if is_telling else [], _GUESSED

    def _callable(self, found: list[_Definition]) -> list[Ref]:
        """Return the functions that run when these definitions are called. For a class, that is its constructor."""
        refs = [one.ref for one in found if not one.is_type]
        for kind in (one for one in found if one.is_type):
            members = (ref for ref in self.refs(kind.ref.file) if self.routine(ref).owner == last_component(kind.name))
            refs += filter(self._is_constructor, members)
        return list(dict.fromkeys(refs))[:_MOST_MEANINGS]

    def _is_constructor(self, ref: Ref) -> bool:
        routine = self.routine(ref)
        name = last_component(routine.name)
        return bool(routine.owner) and (name == routine.owner or self.rules(ref.file).fits("constructor", name))

    def _owner(self, found: _Definition) -> str:
        return "" if found.is_type or "::" not in found.name else self.routine(found.ref).owner


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
