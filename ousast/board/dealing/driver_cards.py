"""Cards that ask for a driver: for public functions that no harness has entered, with much code behind them."""

from collections.abc import Iterator, Set
from functools import cache

from ousast.board.cards import Card, Cards
from ousast.board.frontier import Frontier, functions_behind
from ousast.probe.added.interface import Interface
from ousast.probe.drivers import api
from ousast.probe.drivers.documentation import caveat
from ousast.source.index import Function
from ousast.storage import digest

KIND = "driver"

_MOST_CARDS = 8
_FEWEST_LINES = 20
_MOST_BEHIND = 200
_LISTED_FUNCTIONS = 24
_ASK = (
    "No harness calls {name}, which leads to {lines} lines that never ran. With add_driver, write a libFuzzer"
    ' driver that gives it the input, as a correct caller would: #include "{header}".'
)


class DriverCards:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._callees = cache(self._find_callees)
        self._public = {
            found: function
            for function in reversed(interface.functions)
            if function.parameters and not caveat(function)
            for found in interface.index.definitions(function.symbol)[:1]
        }

    def cards(self, frontier: Frontier, board: Cards) -> Iterator[Card]:
        """Each line counts for one card only: the one with the most behind it."""
        behind = {one: self._behind(one, frontier.entered) for one in self._public if one not in frontier.entered}
        # While nothing runs at all, any way in is worth a driver.
        fewest_lines = _FEWEST_LINES if frontier.entered else 1
        dealt = 0
        while behind and dealt < _MOST_CARDS:
            function = max(behind, key=lambda one: (_lines(behind[one]), one))
            taken = behind.pop(function)
            if (lines := _lines(taken)) < fewest_lines:
                return
            behind = {other: functions - taken for other, functions in behind.items()}
            card_id = digest(KIND, function.file, frontier.code(function))[:8]
            if not board.is_spent(card_id, ""):
                dealt += 1
                brief = "\n\n".join(self._brief(self._public[function], lines))
                yield Card(card_id, KIND, function.name, function.file, "", 10 + lines / 8, brief)

    def _brief(self, function: api.Function, lines: int) -> Iterator[str]:
        yield _ASK.format(name=function.name, lines=lines, header=function.include)
        yield from self._interface.contract(function, callers=1)
        objects = {one.type.object.tag for one in function.parameters} | {function.result.object.tag}
        objects = (objects | {function.owner.tag if function.owner else ""}) - {""}
        related = [other for other in self._interface.functions if other != function and _handles(other, objects)]
        if related:
            yield "\n".join(["Also public, on the same types:", *map(_prototype, related[:_LISTED_FUNCTIONS])])

    def _behind(self, first: Function, entered: Set[Function]) -> set[Function]:
        def unentered(function: Function) -> Iterator[Function]:
            return (callee for callee in self._callees(function) if callee not in entered)

        return set(functions_behind(first, unentered, _MOST_BEHIND))

    def _find_callees(self, function: Function) -> list[Function]:
        index = self._interface.index
        names = dict.fromkeys(call.callee for call in index.calls(function))
        return [callee for name in names for callee in index.definitions(name)[:1]]


def _lines(functions: Set[Function]) -> int:
    return sum(function.last_line - function.first_line + 1 for function in functions)


def _handles(function: api.Function, objects: Set[str]) -> bool:
    types = [function.result, function.owner or api.UNKNOWN, *(one.type for one in function.parameters)]
    return any(one.object.tag in objects or one.pointee.object.tag in objects for one in types)


def _prototype(function: api.Function) -> str:
    parameters = ", ".join(one.type.declare(one.name) for one in function.parameters)
    return function.result.declare(f"{function.name}({parameters})")
