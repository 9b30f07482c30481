"""The records that are stored for one file. They are plain data, and never depend on another file."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ousast.source.facts import Place

MODULE_CODE = "<module>"
ANY_METHOD = "ANY"
SELF = "self"
"""The name for a method's own object, whether the language spells it `self`, `this` or otherwise."""


class Taint(NamedTuple):
    """One origin of a value, and what has happened to it since."""

    kind: Literal["request", "outside", "parameter", "field", "result"]
    name: str
    routine: int = 0
    """The number, in its file, of the routine that has the parameter, reads the field or makes the call."""
    position: int = 0
    """The position of the parameter in its list, or of the call among the routine's calls."""
    weight: float = 1
    """The confidence that the value is still under the origin's control. Each step that may change it lowers this."""
    built: bool = False
    """Whether the value was made part of a longer text."""
    safe_for: Sequence[str] = ()
    variable: str = ""
    """The first variable that held the value."""


Value = Sequence[Taint]


class Invocation(NamedTuple):
    callee: str
    """The callee as a dotted path, as the source spells it."""
    line: int
    receiver_type: str = ""
    called: bool = True
    """Whether the function is called here. If not, it is only passed on, as a callback is."""
    arguments: Sequence[tuple[int | str, Value]] = ()
    """The arguments, each with its position or keyword. Constants are left out."""


class Hazard(NamedTuple):
    """A sink that is given something other than a constant."""

    family: str
    line: int
    label: str
    weight: float
    needs_building: bool
    value: Value


class Routine(NamedTuple):
    name: str
    first_line: int
    last_line: int
    owner: str
    """The routine's class, or the object of which it is a property."""
    exported: bool
    parameters: list[str]
    checks: list[str]
    """The families of weakness against which the routine's text shows a defence."""
    hazards: list[Hazard]
    stores: list[tuple[str, Value]]
    """The values that the routine assigns to fields of its own object, each with the field's name."""
    returns: list[Taint]


class Route(NamedTuple):
    method: str
    path: str
    line: int
    handler: int | str
    """The handler, as the number of a routine or as a dotted path."""
    registrar: int
    """The number of the routine in which the handler's dotted path is to be resolved."""
    guards: list[str]


class Declaration(NamedTuple):
    name: str
    kind: Literal["type", "global"]
    first_line: int
    last_line: int
    bases: Sequence[str] = ()


class Module(NamedTuple):
    language: str
    lines: int
    cut_short: bool
    imports: dict[str, tuple[str, str]]
    """For each local name, the module and the name within it, if any. A wildcard's local name starts with `*`."""
    declarations: list[Declaration]
    routes: list[Route]
    routines: list[Routine]
    """The first routine stands for the code outside all functions. Its lines are 0 if that code calls nothing."""
    calls: list[str]
    """The calls of each routine, as JSON. They are most of a module and are seldom needed, so they are decoded late."""
    called: Sequence[str] = ()
    """The last names of the callees, for the index. They are not stored with the module."""

    def places(self, file: str) -> list[Place]:
        """Return the routines and then the declarations. A position in this list is a definition's number."""
        routines = [Place(one.name, "function", file, one.first_line, one.last_line) for one in self.routines]
        return routines + [Place(one.name, one.kind, file, one.first_line, one.last_line) for one in self.declarations]


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def encode(module: Module) -> str:
    return pack(module[:-1])


def decode(text: str) -> Module:
    language, lines, cut_short, imports, declarations, routes, routines, calls = json.loads(text)
    declarations, routes = list(map(Declaration._make, declarations)), list(map(Route._make, routes))
    return Module(language, lines, cut_short, imports, declarations, routes, list(map(_routine, routines)), calls)


def pack(values: Sequence[object]) -> str:
    return json.dumps(values, separators=(",", ":"))


def unpack_calls(packed: str) -> list[Invocation]:
    return [Invocation._make([*call[:-1], _named_values(call[-1])]) for call in json.loads(packed)]


def calls_of(module: Module, name: str, aliases: Sequence[str]) -> Iterator[tuple[int, int, Invocation]]:
    """Yield each call of `name` as its routine's number, its position, and the call without its arguments.

    Only the routines whose JSON contains the name are decoded.
    """
    endings = [json.dumps(word)[1:] for word in (name, *aliases)]
    for number in sorted({at for ending in endings for at, packed in enumerate(module.calls) if ending in packed}):
        for position, row in enumerate(json.loads(module.calls[number])):
            if last_name(row[0]) == name or row[0] in aliases:
                yield number, position, Invocation(*row[:-1])


def _routine(row: list[Any]) -> Routine:
    *plain, hazards, stores, returns = row
    hazards = [Hazard._make([*hazard[:-1], _value(hazard[-1])]) for hazard in hazards]
    return Routine._make([*plain, hazards, _named_values(stores), _value(returns)])


def _named_values(rows: list[Any]) -> list[tuple[Any, Value]]:
    return [(name, _value(value)) for name, value in rows]


def _value(rows: list[Any]) -> Value:
    return list(map(Taint._make, rows))
