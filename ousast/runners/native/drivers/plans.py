"""Whole drivers: give the input to an entry point, drive the work to its end, and use the result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiFunction, TypeKind
from ousast.runners.native.drivers.calls import Caller
from ousast.runners.native.drivers.catalog import ApiCatalog, product, subject
from ousast.runners.native.drivers.roles import INPUTS, Role
from ousast.runners.native.drivers.script import CannotCallSafely, Object, Script
from ousast.runners.native.drivers.uses import others_of_its_kind, uses

_MOST_STEPS = 3
_MOST_PULLS = 512
_MOST_ALTERNATIVES = 3
_MOST_SETTERS = 32


class DriverPlan(NamedTuple):
    entry: ApiFunction
    step: ApiFunction | None
    script: Script


def plans(catalog: ApiCatalog, entry: ApiFunction) -> Iterator[DriverPlan]:
    name, roles = entry.short_name, catalog.roles(entry)
    takes_input = roles & INPUTS or catalog.view_of_input(entry) is not None
    would_write_it = roles & {Role.PATH, Role.DESCRIPTOR} and (name in naming.WRITES or "to" in naming.words(name))
    if not takes_input or would_write_it or name in naming.DESTROYS or name in naming.MANAGES_MEMORY:
        return
    steps = _steps(catalog, entry)
    for step in (*steps, None):
        for alternative in range(_MOST_ALTERNATIVES):
            caller = Caller(catalog, alternative)
            with caller.script.attempt():
                _Planner(caller, entry).write(step, skipped=[] if step else steps)
                yield DriverPlan(entry, step, caller.script)
            if alternative + 1 >= caller.maker.alternatives:
                break


def _steps(catalog: ApiCatalog, entry: ApiFunction) -> list[ApiFunction]:
    """What could do the real work, if the entry point only takes the input in. They may exclude each other."""
    usage, name = catalog.usage, entry.short_name
    takes_it_in = any(name in verbs for verbs in (naming.FEEDS, naming.SOURCES, naming.PARSES, naming.MAKES))
    if not takes_it_in and not (product(entry).tag and not subject(entry).tag):
        return []
    holder = product(entry) if product(entry).tag else subject(entry)
    candidates = [
        one
        for one in catalog.operations(holder, entry)
        if one.short_name in naming.COMPLETES or (one.short_name in naming.PULLS and _does_more(catalog, one, entry))
        if not any(one.short_name in verbs for verbs in (naming.DESTROYS, naming.CHANGES, naming.LOOKS_UP))
        if not catalog.roles(one) & INPUTS and not subject(one).const and catalog.does_real_work(one)
    ]
    return sorted(candidates, key=lambda one: (not usage.follows(entry, one), -len(usage.reach(one))))[:_MOST_STEPS]


def _does_more(catalog: ApiCatalog, step: ApiFunction, entry: ApiFunction) -> bool:
    if entry.short_name in naming.WRITES or entry.short_name in naming.LOOKS_UP:
        return False
    only_opens = entry.short_name not in naming.PARSES
    return only_opens or len(catalog.usage.reach(step)) > len(catalog.usage.reach(entry))


class _Planner:
    def __init__(self, caller: Caller, entry: ApiFunction) -> None:
        self._caller = caller
        self._catalog = caller.catalog
        self._script = caller.script
        self._entry = entry

    def write(self, step: ApiFunction | None, *, skipped: Sequence[ApiFunction]) -> None:
        objects = self._caller.perform(self._entry, fed=True, on=self._first_pieces(self._context_with_callbacks()))
        if step:
            lineages = ((one, self._catalog.api.lineage(one.type.tag)) for one in objects)
            holder = next((one for one, lineage in lineages if subject(step).tag in lineage), None)
            if not holder:
                raise CannotCallSafely
            if _is_pulled(step):
                return self._pull(step, holder)
            objects = self._caller.perform(step, on=[holder])
        if any(one.short_name in naming.COMPLETES for one in skipped):
            return None
        # In C++, what is returned by value is often a status, and the result is in the object that was called.
        return self._use(objects[: 2 if self._script.cpp else 1], is_finished=not skipped)

    def _context_with_callbacks(self) -> list[Object]:
        """Make the context first, if callbacks can be set on it: much of a parser runs only for them."""
        catalog, script, context = self._catalog, self._script, subject(self._entry)
        setters = [
            one
            for one in catalog.operations(context, self._entry)
            if catalog.roles(one) - {Role.USER_DATA, Role.OBJECT} == {Role.CALLBACK}
            and "set" in one.name.lower()
            and not _sets_a_source(one)
        ]
        if not setters or catalog.view_of_input(self._entry) is not None:
            return []
        made = self._caller.maker.obtain(context, self._entry)
        flags = script.flags()
        for number, setter in enumerate(setters[:_MOST_SETTERS]):
            with script.attempt(), script.optional(f"!({flags} >> {number} & 1)"):
                self._caller.perform(setter, on=[made], checked=False)
        return [made]

    def _first_pieces(self, context: list[Object]) -> list[Object]:
        """If the entry point takes its input in pieces, a knob has it given all but the last one here."""
        caller, entry, script = self._caller, self._entry, self._script
        numbers = (slot.parameter.name for slot in self._catalog.slots[entry] if slot.role is Role.NUMBER)
        in_pieces = entry.short_name in naming.FEEDS or any(name in naming.LAST_PIECE for name in numbers)
        if not (in_pieces and subject(entry).tag and Role.BUFFER in self._catalog.roles(entry)) or product(entry).tag:
            return context
        context = context or [caller.maker.obtain(subject(entry), entry)]
        piece, rest, going = script.choice(256), script.name("rest"), script.name("going")
        script.do(f"size_t {rest} = ousast.size;")
        script.do(f"int {going} = 1;")
        with script.block(f"while ({going} && {piece} && {rest} > {piece})"):
            script.do(f"ousast.size = {piece};")
            script.more_to_come = True
            expression, _ = caller.call(entry, fed=True, on=context)
            script.more_to_come = False
            success = self._catalog.usage.success(entry, expression, self._catalog.api)
            script.do(f"{going} = !!({success});" if success else f"{expression};")
            script.do(f"ousast.data += {piece}, {rest} -= {piece};")
        script.do(f"ousast.size = {rest};")
        script.only_if(going)
        return context

    def _pull(self, step: ApiFunction, holder: Object) -> None:
        script = self._script
        count, going = script.name("count"), script.name("going")
        script.do(f"int {going} = 1;")
        with script.block(f"for (int {count} = 0; {going} && {count} < {_MOST_PULLS}; {count}++)"):
            script.do(f"{going} = 0;")
            roles = self._catalog.roles(step)
            if Role.OUTPUT in roles and Role.OUT not in roles and "read" in step.short_name.lower():
                script.only_if(f"{self._caller.call(step, on=[holder])[0]} > 0")
            else:
                self._caller.perform(step, on=[holder])
            script.do(f"{going} = 1;")

    def _use(self, results: Sequence[Object], *, is_finished: bool) -> None:
        """One function for each input: in what order several may be called is not known."""
        script = self._script
        options = [
            (result, use)
            for result in results
            for use in uses(self._catalog, self._entry, result.type, is_finished=is_finished)
        ]
        choice = script.choice(len(options))
        knobs, number = list(script.knobs), 0
        for result, use in options:
            script.knobs = list(knobs)
            with script.attempt(), script.optional(f"{choice} == {number}"):
                self._apply(use, result)
                number += 1

    def _apply(self, use: ApiFunction, result: Object) -> None:
        fed = Role.STRING in self._catalog.roles(use) and use.short_name in naming.LOOKS_UP
        others = others_of_its_kind(use, result.type)
        # A second result from the same context may be the first one again, or a part of it.
        can_make_another = product(self._entry).tag == result.type.tag and not subject(self._entry).tag
        if others[1:] or (others and not can_make_another):
            raise CannotCallSafely
        if fed or others:
            self._script.do("ousast_next_part();")
        second = self._caller.perform(self._entry, fed=True)[:1] if others else []
        self._caller.perform(use, fed=fed, on=[result, *second], checked=False)


def _sets_a_source(setter: ApiFunction) -> bool:
    """A callback that fills a buffer would take the place of the input."""
    taken = (one.type for callback in setter.parameters for one in callback.type.pointee.parameters)
    return setter.short_name in naming.SOURCES and sum(one.is_bytes and not one.pointee.const for one in taken) > 1


def _is_pulled(step: ApiFunction) -> bool:
    """Whether each call gives one more piece, and its result says when there is none."""
    words = naming.words(step.short_name)
    gives_pieces = len(step.parameters) > (not step.owner) or "next" in words
    does_it_all = step.short_name in naming.COMPLETES or "load" in words
    return gives_pieces and not does_it_all and step.result.kind is not TypeKind.VOID
