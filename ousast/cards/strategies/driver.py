"""Cards that ask for a driver, for public functions that no harness has entered and that lead to much code.

Other strategies that ask for a driver use this module's `show_*` functions to put the library's API on a card.
"""

from collections.abc import Iterator, Sequence, Set
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.codebase import nearest_first
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.drivers import api, naming
from ousast.source.facts import Function

_FEWEST_LINES = 20
_MOST_BEHIND = 200
_PROTOTYPE_TOKENS = 550
_COMPARES = naming.Vocabulary("compare equal equals")


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    """Yield a draft for each public function that leads to enough lines that never ran.

    If several functions lead to the same line, it counts only for the one that leads to the most such lines.
    """
    interface, entered = context.interface, context.frontier.entered

    def unentered(function: Function) -> Iterator[Function]:
        return (callee for callee in context.codebase.callees(function) if callee not in entered)

    public = {one: declared for one, declared in interface.by_definition.items() if declared.parameters}
    behind = {one: set(nearest_first(one, unentered, _MOST_BEHIND)) for one in public if one not in entered}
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
        declared = public[function]
        ask = (
            f"No harness calls {declared.name}, which leads to {count} lines that never ran. With add_driver, write a"
            f' libFuzzer driver that gives it the input, as a correct caller would: #include "{declared.include}".'
        )
        yield CardDraft(function, 10 + count / 8, ask, partial(show_interface, interface, [declared]))


def _lines(functions: Set[Function]) -> int:
    return sum(function.last_line - function.first_line + 1 for function in functions)


def objects_of(function: api.ApiFunction) -> set[str]:
    """Return the structs and classes that the function takes, returns or is a method of."""
    types = [function.result, function.owner or api.UNKNOWN, *(one.type for one in function.parameters)]
    return {tag for one in types for tag in (one.object.tag, one.pointee.object.tag) if tag}


def _makes(function: api.ApiFunction, objects: Set[str]) -> bool:
    is_maker = function.is_constructor or function.short_name in naming.MAKES or function.short_name in naming.PARSES
    return is_maker and bool(objects_of(function) & objects)


def destroys(function: api.ApiFunction, objects: Set[str]) -> bool:
    """Return whether the function is named like a destructor, and takes nothing but one of these objects."""
    only = {one.type.object.tag or one.type.pointee.object.tag for one in function.parameters}
    return len(function.parameters) == 1 and only <= objects and function.short_name in naming.DESTROYS


def show_interface(interface: Interface, functions: Sequence[api.ApiFunction], brief: Brief) -> None:
    for function in functions:
        show_contract(brief, interface, function, callers=1)
    show_related(brief, interface, *functions)


def show_contract(brief: Brief, interface: Interface, function: api.ApiFunction, callers: int) -> None:
    for part in interface.contract(function, callers):
        brief.paragraph(part)


def show_related(brief: Brief, interface: Interface, *shown: api.ApiFunction) -> None:
    """List on the card the other public functions that use the same structs, constructors and destructors first."""
    objects = set().union(*map(objects_of, shown))
    related = [other for other in interface.functions if other not in shown and objects_of(other) & objects]
    related.sort(key=lambda other: -naming.affinity(other.name, shown[0].name))
    makers = sorted((other for other in related if _makes(other, objects)), key=lambda other: len(other.name))
    destroyers = sorted((other for other in related if destroys(other, objects)), key=lambda other: len(other.name))
    comparers = [other for other in related if other.short_name in _COMPARES]
    changers = [other for other in related if other.short_name in naming.CHANGES]
    ordered = [*makers[:4], *destroyers[:2], *comparers[:1], *related[:4], *changers[:8], *related]
    brief.listing("\nAlso public, on the same types:", dict.fromkeys(map(_prototype, ordered)), _PROTOTYPE_TOKENS)


def _prototype(function: api.ApiFunction) -> str:
    parameters = ", ".join(one.type.declare(one.name) for one in function.parameters)
    return function.result.declare(f"{function.name}({parameters})")


DRAFTERS = (
    Drafter(_drafts, (Capability.DRIVERS, Capability.EDGES), is_live=True, asks_for_driver=True, ignores_findings=True),
)
