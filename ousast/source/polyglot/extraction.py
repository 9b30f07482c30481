"""Parses one file into its functions, declarations and web routes. `flow` traces the values in each function."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from ousast.source.caps import clip
from ousast.source.polyglot import values
from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.flow import Flow
from ousast.source.polyglot.model import (
    ANY_METHOD,
    MODULE_CODE,
    SELF,
    Declaration,
    Module,
    Route,
    Routine,
    Taint,
    Value,
    last_name,
    pack,
)
from ousast.source.polyglot.rules import Rules, rules_of
from ousast.source.polyglot.syntax import Syntax
from ousast.source.polyglot.values import RoutineState

_LONGEST_NAME = 100
_LONGEST_BODY = 20_000
_GUARDED_START = 1200
_BEFORE_BRACKET = 160
_TYPE_NAME = re.compile(r"(?<![@\w])[A-Z]\w*")
_QUOTED = re.compile(r"""(["'`])([^"'`\n]{1,60})\1""")
_METHOD = re.compile(r"(?i)(?<![a-z])(get|post|put|patch|delete|on)(?![a-z])|^(?:http)?(get|post|put|patch|delete)")
_LISTED_METHODS = re.compile(r"(?i)methods?\s*[=:][^)]{0,80}?(post|put|patch|delete)")
_FIRST_STRING = re.compile(r"""\(\s*(?:\w+\s*[=:]\s*)?r?["']([^"'\n]*)""")
_WORD = re.compile(r"[A-Za-z_]\w*")
_GARBLED_LINES = 3


class _Class(NamedTuple):
    name: str
    header: str
    guards: list[str]
    frame: int
    """The number of the function in which the class is defined, or 0 at the top level of the file.

    It tells the class's methods from the functions that are nested inside those methods.
    """


def _is_garbled(root: Node) -> bool:
    """Return whether a syntax error in the parse tree spans several lines. Smaller errors hide too little to count."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.is_error and node.end_point.row - node.start_point.row >= _GARBLED_LINES - 1:
            return True
        waiting += (child for child in node.children if child.has_error)
    return False


def extract(file: str, source: bytes) -> Module:
    language = language_of(file)
    assert language
    syntax = Syntax(rules_of(language), source)
    imports = dict(map(_import, syntax.imports))
    reader = _Reader(syntax, imports)
    reader.visit(syntax.root)
    outside, *functions = reader.routines
    if lines := [call.line for call in reader.calls[0]] + [hazard.line for hazard in outside.hazards]:
        outside = outside._replace(first_line=min(lines), last_line=max(lines))
    length, cut_short = len(source.splitlines()), reader.cut_short or not syntax.root or _is_garbled(syntax.root)
    routines, packed = [outside, *functions], list(map(pack, reader.calls))
    called = sorted({last_name(call.callee) for calls in reader.calls for call in calls})
    return Module(language, length, cut_short, imports, reader.declarations, reader.routes, routines, packed, called)


def _import(parts: dict[str, str]) -> tuple[str, tuple[str, str]]:
    module, name = parts["import"], parts.get("name", "")
    if "everything" in parts:
        return f"*{module}", (module, "")
    return parts.get("alias") or name or re.split(r"[./\\:]", module)[-1], (module, name)


class _Reader(Flow):
    def __init__(self, syntax: Syntax, imports: dict[str, tuple[str, str]]) -> None:
        super().__init__(syntax, imports)
        self.declarations: list[Declaration] = []
        self.routes: list[Route] = []
        self._class = _Class("", "", [], 0)
        self._taken: Counter[str] = Counter()
        outside = Routine(MODULE_CODE, 0, 0, "", False, [], [], [], [], [])
        self.routines = [outside]
        self.frame = RoutineState(0, outside, syntax.text(syntax.root, _LONGEST_BODY), "", None)
        self.calls = [self.frame.calls]

    def visit_class(self, node: Node) -> Value:
        syntax, outer, prefix = self.syntax, self._class, self.frame.prefix
        name = last_name(syntax.path(syntax.part(node, "name"))).strip("?")
        header = syntax.header(node)
        if name:
            bases = _TYPE_NAME.findall(header.rpartition(f" {name}")[2])
            self.declarations.append(Declaration(prefix + name, "type", *syntax.span(node), bases))
            self.frame.prefix += f"{name}::"
        self._class = _Class(name, header, outer.guards + _guard_words(self.rules, [header]), self.frame.number)
        self.visit(syntax.part(node, "body"))
        self._class, self.frame.prefix = outer, prefix
        return ()

    def visit_function(self, node: Node) -> Value:
        title = self.syntax.part(node, "title") or self.syntax.part(node, "name")
        if not title:
            return self._closure(node, ())
        spelled = self.syntax.path(title).replace("?", self.syntax.text(title, _LONGEST_NAME).strip("\"'"))
        *qualifiers, name = spelled.split(".")
        named_owner = self.syntax.part(node, "owner")
        owners = [word for word in qualifiers if word.isidentifier() and not self.rules.fits("no_owner", word)]
        owners = [self.syntax.text(named_owner)] if named_owner else owners[-1:]
        is_method = self._class.frame == self.frame.number or qualifiers == [SELF]
        owner = next(iter(owners), self._class.name if is_method else "")
        header = self.syntax.header(node)
        offered = spelled if qualifiers or name == "exports" else ""
        exported = name in self.syntax.exports or (
            bool(owner or offered or not self.frame.number)
            and self.rules["exported"].search(f"{owner}|{offered}|{name}|{header}") is not None
        )
        full_name = f"{owner}::{name}" if owners else self.frame.prefix + name
        if route := _declared_route(self.rules, self._class.header if is_method else "", header, name):
            self._route(route, node, len(self.routines), [header])
        self._routine(node, full_name, owner, exported, "" if name == "exports" else f"{full_name}::")
        return ()

    def visit_callbacks(self, call: Node, arguments: Sequence[Node], given: Value) -> Value:
        syntax, callee = self.syntax, self.syntax.callee(call)
        callbacks = [node for node in arguments if syntax.role(node) == "function"]
        if self.rules.fits("middleware", callee):
            self._class.guards.extend(_guard_words(self.rules, [syntax.text(call)]))
        if arguments and (route := self._registration(call, callee, arguments[0])):
            others = [syntax.text(node) for node in arguments[1:] if node not in callbacks[-1:]]
            if callbacks:
                handler = callbacks.pop()
                self._route(route, handler, len(self.routines), others)
                self._unnamed(handler, " ".join(route))
            elif handlers := [path for path in map(self._handler, arguments) if "?" not in path]:
                self._route(route, call, handlers[-1], others)
        results = []
        for callback in callbacks:
            if syntax.part(callback, "name") and syntax.part(callback, "body"):
                self.visit(callback)
            elif self.frame.number:
                results.append(self._closure(callback, given))
            else:
                topic = _QUOTED.fullmatch(syntax.text(arguments[0]))
                self._unnamed(callback, f"{last_name(callee)}({topic[2] if topic else 'callback'})")
        return values.merged(results)

    def note_assignment(self, node: Node, name: str) -> None:
        if self.frame.number:
            return
        if self._class.name:
            self._class.guards.extend(_guard_words(self.rules, [self.syntax.text(node)]))
        is_function = self.routines[-1].name == name
        if name.isidentifier() and not is_function and name not in self._imports:
            self.declarations.append(Declaration(self.frame.prefix + name, "global", *self.syntax.span(node)))

    def _registration(self, call: Node, callee: str, first: Node) -> tuple[str, str] | None:
        """Return the HTTP method and the URL path if the call registers a web route. `first` is its first argument."""
        if not self.rules.fits("registers", last_name(callee)):
            return None
        start = max(call.start_byte, first.start_byte - _BEFORE_BRACKET)
        opening = self.syntax.between(start, first.end_byte, 2 * _BEFORE_BRACKET)
        for pattern in self.rules.registrations:
            if found := pattern.search(opening):
                return _method(found["method"]), found["path"]
        return None

    def _handler(self, node: Node) -> str:
        """Return the function that an argument names, even through a wrapper such as `login_required(view)`."""
        if self.syntax.role(node) == "call" and (inner := self.syntax.children(self.syntax.part(node, "arguments"))):
            node = inner[-1]
        return self.syntax.path(node) if self.syntax.role(node) in ("name", "member") else "?"

    def _route(self, route: tuple[str, str], node: Node, handler: int | str, texts: list[str]) -> None:
        if isinstance(handler, int):
            texts = [*texts, self.syntax.text(self.syntax.part(node, "body"), _GUARDED_START)]
        guards = sorted({*self._class.guards, *_guard_words(self.rules, texts)})
        self.routes.append(Route(*route, self.syntax.span(node)[0], handler, self.frame.number, guards))

    def _unnamed(self, node: Node, name: str) -> None:
        """Analyse an anonymous function under the made-up `name`.

        A repeated name gets a count, not a line number, so that it stays the same when lines move.
        """
        name = name.replace("::", ":")
        self._taken[name] += 1
        if self._taken[name] > 1:
            name += f" #{self._taken[name]}"
        self._routine(node, name, "", False, "")

    def _closure(self, node: Node, given: Value) -> Value:
        """Analyse a closure as part of the function around it. Each of its parameters gets the value `given`."""
        parameters = self.syntax.parameters(node)
        names = [name for names, text in parameters for name in names if not self.rules["inert"].search(text)]
        with self.frame.variables.shadowed(names, given):
            return self._body(node)

    def _body(self, function: Node) -> Value:
        if body := self.syntax.part(function, "body"):
            return self.visit(body)
        return self._all(self.syntax.children(function))

    def _routine(self, node: Node, name: str, owner: str, exported: bool, prefix: str) -> None:
        syntax, outer, number = self.syntax, self.frame, len(self.routines)
        parameters, text = syntax.parameters(node), syntax.text(node, _LONGEST_BODY)
        firsts = [names[0] for names, _ in parameters]
        routine = Routine(clip(name, _LONGEST_NAME), *syntax.span(node), owner, exported, firsts, [], [], [], [])
        self.routines.append(routine)
        self.frame = RoutineState(number, routine, text, prefix, outer)
        self.calls.append(self.frame.calls)
        for position, (names, declaration) in enumerate(parameters):
            for parameter in names:
                self._parameter(parameter, position, declaration)
        self.frame.variables.values |= dict.fromkeys(self.rules["converted"].findall(syntax.header(node)), ())
        if receiver := syntax.part(node, "self"):
            self.frame.variables.types[syntax.text(receiver)] = owner
        value = self._body(node)
        if self.rules.implicit_return or syntax.role(syntax.part(node, "body") or node) != "block":
            self.frame.note_return(value)
        if routine.hazards or any(call.arguments for call in self.frame.calls):
            routine.checks.extend(family for family, check in self.rules.checks.items() if check.search(text))
        self.frame = outer

    def _parameter(self, name: str, position: int, declaration: str) -> None:
        variables = self.frame.variables
        if self.rules["bound_to_request"].search(declaration):
            variables.values[name] = [Taint("request", "the request", variable=name)]
        elif self.rules["inert"].search(declaration):
            variables.values[name] = ()
        else:
            variables.values[name] = [Taint("parameter", name, self.frame.number, position, variable=name)]
        variables.types[name] = next(reversed(_TYPE_NAME.findall(declaration.partition("=")[0])), "")


def _declared_route(rules: Rules, class_header: str, header: str, name: str) -> tuple[str, str] | None:
    """Return a function's HTTP method and URL path, if a decorator or a framework's convention makes it a route."""
    if decorator := rules["decorated"].search(header):
        listed, path = _LISTED_METHODS.search(header), _FIRST_STRING.match(header, decorator.end())
        return _method(listed[1] if listed else decorator["method"]), path[1] if path else ""
    if rules["conventional"].search(f"{' '.join(class_header.split())}\n{' '.join(header.split())}"):
        return _method(name), ""
    return None


def _guard_words(rules: Rules, texts: Iterable[str]) -> list[str]:
    """Return the words in the texts that suggest an access check, such as the name of a decorator."""
    return sorted({word for text in texts for word in _WORD.findall(text) if rules.fits("guard", word)})


def _method(word: str) -> str:
    found = _METHOD.search(word)
    return (found[1] or found[2]).upper() if found else ANY_METHOD
