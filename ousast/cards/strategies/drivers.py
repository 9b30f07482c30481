"""Cards that ask for a driver: for public functions that no harness has entered, with much code behind them."""

from collections.abc import Iterator, Set
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.draft import CardContext, CardDraft
from ousast.cards.frontier import functions_behind
from ousast.cards.public import show_contract, show_related
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.drivers import api
from ousast.source.facts import Function

_FEWEST_LINES = 20
_MOST_BEHIND = 200
_ASK = (
    "No harness calls {name}, which leads to {lines} lines that never ran. With add_driver, write a libFuzzer"
    ' driver that gives it the input, as a correct caller would: #include "{header}".'
)


def drafts(context: CardContext) -> Iterator[CardDraft]:
    """Each line counts for one card only: the one with the most behind it."""
    interface, entered = context.admission.interface, context.frontier.entered

    def unentered(function: Function) -> Iterator[Function]:
        return (callee for callee in context.codebase.callees(function) if callee not in entered)

    public = {one: declared for one, declared in interface.by_definition.items() if declared.parameters}
    behind = {one: set(functions_behind(one, unentered, _MOST_BEHIND)) for one in public if one not in entered}
    lines = {one: _lines(functions) for one, functions in behind.items()}
    # While nothing runs at all, any way in is worth a driver.
    fewest_lines = _FEWEST_LINES if entered else 1
    while lines := {one: count for one, count in lines.items() if count >= fewest_lines}:
        function = max(lines, key=lambda one: (lines[one], one))
        count, taken = lines.pop(function), behind[function]
        for other in lines:
            if shared := behind[other] & taken:
                behind[other] -= shared
                lines[other] -= _lines(shared)
        ask = _ASK.format(name=public[function].name, lines=count, header=public[function].include)
        yield CardDraft(function, 10 + count / 8, ask, partial(_show, interface, public[function]))


def _show(interface: Interface, function: api.ApiFunction, brief: Brief) -> None:
    show_contract(brief, interface, function, callers=1)
    show_related(brief, interface, function)


def _lines(functions: Set[Function]) -> int:
    return sum(function.last_line - function.first_line + 1 for function in functions)
