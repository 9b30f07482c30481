"""What is kept of one file. It is all plain data, and says nothing of any other file."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

MODULE_CODE = "<module>"
ANY_METHOD = "ANY"
SELF = "self"
"""However a language spells it."""


class Taint(NamedTuple):
    """One origin of a value, and what has happened to it since."""

    kind: Literal["request", "outside", "parameter", "field", "result"]
    name: str
    routine: int = 0
    """The number, in its file, of the routine that has the parameter, reads the field or makes the call."""
    position: int = 0
    """Of the parameter, or of the call."""
    weight: float = 1
    """Falls with each step that may have changed the value."""
    built: bool = False
    """It was made part of a longer text."""
    safe_for: Sequence[str] = ()
    variable: str = ""
    """The first that held it."""


Value = Sequence[Taint]


class Invocation(NamedTuple):
    callee: str
    """A dotted path, as the source spells it."""
    line: int
    receiver_type: str = ""
    called: bool = True
    """Otherwise it is only handed on, as a callback is."""
    arguments: Sequence[tuple[int | str, Value]] = ()
    """By position or keyword. Constants are left out."""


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
    """Its class, or the object of which it is a property."""
    exported: bool
    parameters: list[str]
    checks: list[str]
    """The families for which its text shows a defence."""
    hazards: list[Hazard]
    stores: list[tuple[str, Value]]
    """What it assigns to the fields of its object."""
    returns: list[Taint]


class Route(NamedTuple):
    method: str
    path: str
    line: int
    handler: int | str
    """A routine's number, or a dotted path."""
    registrar: int
    """The routine in which that path is spelled."""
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
    """The first is the code outside every function. It has no lines if it calls nothing."""
    calls: list[str]
    """For each routine. They are most of a module and few are ever wanted, so they stay packed until then."""
    called: Sequence[str] = ()
    """The last names of the callees, for the index. They are not stored with the module."""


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
    """With their routines and positions, and without their arguments. Only routines that spell a name are unpacked."""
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
