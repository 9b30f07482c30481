"""Sorts an API's functions by what they do for each kind of object."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ousast.probe.drivers import naming
from ousast.probe.drivers.api import Api, Function, Kind, Record, Type
from ousast.probe.drivers.roles import INPUTS, Role, Slot, pair_sizes, slots
from ousast.probe.drivers.usage import Usage, caveat

_OBSOLETE = re.compile(r"(?i)deprecated|obsolete|\binternal use|\bdo not (use|call)")
_CALLBACKS_OF_A_TABLE = 3


class Catalog:
    def __init__(self, api: Api, usage: Usage) -> None:
        self.api = api
        self.usage = usage
        current = (one for one in api.functions if caveat(one) or not _OBSOLETE.search(one.doc))
        self.slots: dict[Function, list[Slot]] = {
            one: found for one in current if (found := slots(one)) is not None
        }
        self._taking: dict[str, list[Function]] = defaultdict(list)
        self._giving: dict[str, list[Function]] = defaultdict(list)
        for function in self.slots:
            self._taking[subject(function).tag].append(function)
            self._giving[product(function).tag].append(function)

    def roles(self, function: Function) -> set[Role]:
        return {slot.role for slot in self.slots[function]}

    def record(self, declared: Type) -> Record | None:
        return self.api.records.get(declared.tag)

    def operations(self, declared: Type) -> list[Function]:
        """The safe functions that work on such an object."""
        taking = (function for tag in self.api.lineage(declared.tag) for function in self._taking[tag])
        return [function for function in taking if not caveat(function)]

    def is_handed_out(self, declared: Type) -> bool:
        return any(product(function).tag == declared.tag for function in self.api.functions)

    def constructors(self, declared: Type, purpose: Function) -> list[Function]:
        """What can make such an object without input, the best for `purpose` first."""
        record = self.record(declared)
        is_table = record and sum(one.type.is_callback for one in record.fields) >= _CALLBACKS_OF_A_TABLE
        making = [
            one for one in self._giving[declared.tag] if one.is_constructor or one.short_name in naming.MAKES
        ]
        filling = [
            one
            for one in self._taking[declared.tag]
            if record and not one.owner and not subject(one).const and not product(one).tag
            if one.short_name in naming.MAKES
            or (is_table and not self.is_handed_out(declared) and one.result.kind is Kind.VOID)
        ]
        fit = [
            one
            for one in (*making, *filling)
            if one is not purpose and not self.roles(one) & (INPUTS - {Role.STRING, Role.CPP_TEXT})
            if one.short_name not in naming.DESTROYS and not (record and record.abstract) and not caveat(one)
        ]
        return sorted(
            fit,
            key=lambda one: (
                -naming.affinity(one.name, purpose.name),
                len(one.parameters),
                not self.usage.is_used(one),
            ),
        )

    def destructor(self, declared: Type, maker: Function, *, on_heap: bool) -> Function | None:
        def frees_its_argument(function: Function) -> bool:
            name = re.escape(function.parameters[0].name) if function.parameters else "this"
            return bool(
                re.search(
                    rf"(?i)(free\w*|dealloc\w*|delete)\b[^;]*?\b{name}\s*\)*\s*;",
                    self.usage.definition(function),
                )
            )

        fit = [
            one
            for one in self._taking[declared.tag]
            if one.short_name in naming.DESTROYS and not one.owner and not product(one).tag
            if all(slot.role is Role.OUT for slot in self.slots[one][1:])
            and (on_heap or not frees_its_argument(one))
        ]
        return max(
            fit,
            key=lambda one: (
                naming.affinity(one.name, maker.name),
                self.usage.follows(maker, one),
                -len(one.name),
            ),
            default=None,
        )

    def buffers(self, declared: Type) -> list[tuple[int, int]]:
        """The fields of a record that are a buffer and its size, by position."""
        record = self.record(declared)
        fields = record.fields if record and not record.is_class else []
        return sorted(
            (pointer, size)
            for size, pointer in pair_sizes(fields).items()
            if fields[pointer].type.is_bytes and fields[size].type.is_scalar and abs(size - pointer) == 1
        )


def subject(function: Function) -> Type:
    """The object that a function works on: a method's own, or else its first."""
    if function.owner and not function.is_constructor:
        return function.owner
    first = function.parameters[0].type if function.parameters else Type(Kind.UNKNOWN)
    takes_address = function.short_name in naming.DESTROYS and first.pointee.kind is Kind.POINTER
    return (first.pointee if takes_address else first).object


def product(function: Function) -> Type:
    """The object that a function hands out, as its result or through a pointer to a pointer."""
    if function.owner and function.is_constructor:
        return function.owner
    outputs = (one.type.pointee for one in function.parameters if function.short_name not in naming.DESTROYS)
    kinds = (function.result.object, *(one.object for one in outputs if one.kind is Kind.POINTER))
    return next((one for one in kinds if one.tag and not one.tag.startswith("std::")), Type(Kind.UNKNOWN))


def nearest_family(candidates: Iterable[Function], to: Function) -> list[Function]:
    """Those with the prefix of `to`, if any have it: a decoder's handle is not for the encoder's functions."""
    everyone = list(candidates)
    return [one for one in everyone if naming.words(one.name)[:1] == naming.words(to.name)[:1]] or everyone
