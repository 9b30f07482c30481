"""The records that describe one parsed file in the index. They are plain data, and never depend on another file."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ousast.source.facts import Place

MODULE_CODE = "<module>"
ANY_METHOD = "ANY"
SELF = "self"
"""The name for a method's own object, whether the language spells it `self`, `this` or otherwise."""


class Taint(NamedTuple):
    """One place that a value may come from, such as a request or a parameter, and what was done to it since."""

    kind: Literal["request", "outside", "parameter", "field", "result"]
    name: str
    routine: int = 0
    """The function that has the parameter, reads the field or makes the call, as an index into `Module.routines`."""
    position: int = 0
    """The index of the parameter, or, for a call's result, the index of that call among the function's calls."""
    weight: float = 1
    """How likely it is, from 0 to 1, that the origin still controls the value. Steps that may alter it lower this."""
    built: bool = False
    """Whether the value was made part of a longer string, as by concatenation or formatting."""
    safe_for: Sequence[str] = ()
    variable: str = ""
    """The first variable that held the value."""


Value = Sequence[Taint]


class Invocation(NamedTuple):
    callee: str
    """The name of the called function as the source spells it, with dots between its parts, such as `os.system`."""
    line: int
    receiver_type: str = ""
    called: bool = True
    """Whether the function is called here. If not, it is only passed on, as a callback is."""
    arguments: Sequence[tuple[int | str, Value]] = ()
    """The arguments, each with its position or keyword. Constants are left out."""


class Hazard(NamedTuple):
    """A dangerous call, or "sink", whose argument is not a constant."""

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
    """The class of which this function is a method, or the object of which it is a property."""
    exported: bool
    parameters: list[str]
    checks: list[str]
    """The kinds of weakness, such as `path`, for which the function's text seems to have a check."""
    hazards: list[Hazard]
    stores: list[tuple[str, Value]]
    """The values that this method assigns to fields of its own object, each with the field's name."""
    returns: list[Taint]


class Route(NamedTuple):
    method: str
    path: str
    line: int
    handler: int | str
    """The function that handles the route, as an index into `Module.routines` or as a dotted name."""
    registrar: int
    """The function that registers the route, as an index into `Module.routines`. `handler` is looked up there."""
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
    """Maps each imported name to its module, and to its name in that module or "". A wildcard's key is `*MODULE`."""
    declarations: list[Declaration]
    routes: list[Route]
    routines: list[Routine]
    """The file's functions.

    The first stands for the top-level code, and has line numbers of 0 if that calls nothing.
    """
    calls: list[str]
    """For each function, the calls that it makes, as JSON. They are large and seldom needed, so are decoded on use."""
    called: Sequence[str] = ()
    """The last part of each name that the file calls. The index keeps these in a table apart from this record."""

    def places(self, file: str) -> list[Place]:
        """Return the locations of the functions and then the declarations. The index numbers them in this order."""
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
    """Yield each call of `name` as (the caller's number, the call's position in it, the call without arguments).

    To save time, a function's calls are decoded only if their JSON contains the name.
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
