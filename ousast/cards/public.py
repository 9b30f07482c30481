"""What the cards that ask for a driver say about the public interface."""

from collections.abc import Set

from ousast.cards.brief import Brief
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.drivers import api, naming

_PROTOTYPE_TOKENS = 550
_COMPARES = naming.Vocabulary("compare equal equals")


def objects_of(function: api.ApiFunction) -> set[str]:
    """The records that it takes, returns or is a method of."""
    types = [function.result, function.owner or api.UNKNOWN, *(one.type for one in function.parameters)]
    return {tag for one in types for tag in (one.object.tag, one.pointee.object.tag) if tag}


def makes(function: api.ApiFunction, objects: Set[str]) -> bool:
    is_maker = function.is_constructor or function.short_name in naming.MAKES or function.short_name in naming.PARSES
    return is_maker and bool(objects_of(function) & objects)


def destroys(function: api.ApiFunction, objects: Set[str]) -> bool:
    """It is given the object and nothing else."""
    only = {one.type.object.tag or one.type.pointee.object.tag for one in function.parameters}
    return len(function.parameters) == 1 and only <= objects and function.short_name in naming.DESTROYS


def show_contract(brief: Brief, interface: Interface, function: api.ApiFunction, callers: int) -> None:
    for part in interface.contract(function, callers):
        brief.paragraph(part)


def show_related(brief: Brief, interface: Interface, *shown: api.ApiFunction) -> None:
    """No driver can do without a way to make and to destroy its objects, so those come first."""
    objects = set().union(*map(objects_of, shown))
    related = [other for other in interface.functions if other not in shown and objects_of(other) & objects]
    related.sort(key=lambda other: -naming.affinity(other.name, shown[0].name))
    makers = sorted((other for other in related if makes(other, objects)), key=lambda other: len(other.name))
    destroyers = sorted((other for other in related if destroys(other, objects)), key=lambda other: len(other.name))
    comparers = [other for other in related if other.short_name in _COMPARES]
    changers = [other for other in related if other.short_name in naming.CHANGES]
    ordered = [*makers[:4], *destroyers[:2], *comparers[:1], *related[:4], *changers[:8], *related]
    brief.listing("\nAlso public, on the same types:", dict.fromkeys(map(_prototype, ordered)), _PROTOTYPE_TOKENS)


def _prototype(function: api.ApiFunction) -> str:
    parameters = ", ".join(one.type.declare(one.name) for one in function.parameters)
    return function.result.declare(f"{function.name}({parameters})")
