"""Whole drivers: give the input to an entry point, drive the work to its end, and use the result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ousast.probe.drivers import naming
from ousast.probe.drivers.api import Function, Kind
from ousast.probe.drivers.calls import Caller
from ousast.probe.drivers.catalog import Catalog, nearest_family, product, subject
from ousast.probe.drivers.roles import INPUTS, Role
from ousast.probe.drivers.script import Object, Script, Unfair

_MOST_STEPS = 3
_MOST_USES = 24
_MOST_PULLS = 512
_MOST_ALTERNATIVES = 2


class Plan(NamedTuple):
    entry: Function
    step: Function | None
    script: Script


def plans(catalog: Catalog, entry: Function) -> Iterator[Plan]:
    name = entry.short_name
    takes_input = catalog.roles(entry) & INPUTS or Caller(catalog).view_of_input(entry) is not None
    if not takes_input or name in naming.DESTROYS or name in naming.MANAGES_MEMORY:
        return
    if Role.PATH in catalog.roles(entry) and name in naming.WRITES:
        return
    for step in (*_steps(catalog, entry), None):
        alternatives, alternative = 1, 0
        while alternative < min(alternatives, _MOST_ALTERNATIVES):
            caller = Caller(catalog, alternative)
            with caller.script.attempt():
                _Planner(caller, entry).write(step)
                yield Plan(entry, step, caller.script)
            alternatives, alternative = caller.alternatives, alternative + 1


def _steps(catalog: Catalog, entry: Function) -> list[Function]:
    """What could do the real work, if the entry point only takes the input in. They may exclude each other."""
    holder = product(entry) if product(entry).tag else subject(entry)
    only_opens = entry.short_name not in naming.PARSES and entry.short_name not in naming.FEEDS
    only_opens = only_opens or bool(catalog.roles(entry) & {Role.READER} and product(entry).tag)
    candidates = [
        one
        for one in catalog.operations(holder) * bool(holder.tag)
        if one.short_name in naming.COMPLETES or (only_opens and one.short_name in naming.PULLS)
        if not catalog.roles(one) & INPUTS and one.short_name not in naming.DESTROYS and one is not entry
        if one.short_name not in naming.CHANGES and one.short_name not in naming.LOOKS_UP
    ]
    usage = catalog.usage
    ranked = sorted(
        nearest_family(candidates, entry),
        key=lambda one: (not usage.follows(entry, one), -len(usage.reach(one))),
    )
    return ranked[:_MOST_STEPS]


class _Planner:
    def __init__(self, caller: Caller, entry: Function) -> None:
        self._caller = caller
        self._catalog = caller.catalog
        self._script = caller.script
        self._entry = entry

    def write(self, step: Function | None) -> None:
        context = self._with_callbacks()
        objects = self._feed(context)
        results = [one for one in objects if not one.type.const or one.type.tag == product(self._entry).tag]
        if step:
            holder = next((one for one in objects if step in self._catalog.operations(one.type)), None)
            if not holder:
                raise Unfair
            if self._is_pulled(step):
                return self._pull(step, holder)
            results = self._caller.perform(step, fed=False, on=[holder])
        elif any(one.short_name in naming.COMPLETES for one in _steps(self._catalog, self._entry)):
            return None  # The result is not ready for use.
        return self._use(results[:1])

    def _with_callbacks(self) -> list[Object]:
        """Make the entry point's context first, if callbacks can be set on it: much of a parser runs only for them."""
        context = subject(self._entry)
        setters = [
            one
            for one in self._catalog.operations(context) * bool(context.tag)
            if self._catalog.roles(one) - {Role.USER_DATA} == {Role.OBJECT, Role.CALLBACK}
            and "set" in one.name.lower()
        ]
        if not setters or self._caller.view_of_input(self._entry) is not None:
            return []
        made = self._caller.obtain(context, self._entry)
        flags = self._script.flags()
        for number, setter in enumerate(setters[:32]):
            with self._script.attempt(), self._script.block(f"if (!({flags} >> {number} & 1))"):
                self._caller.perform(setter, fed=False, on=[made], checked=False)
        return [made]

    def _feed(self, context: Sequence[Object]) -> list[Object]:
        """A function that takes its input in pieces may first be given a piece of it."""
        caller, entry, script = self._caller, self._entry, self._script
        slots = self._catalog.slots[entry]
        says_when_done = any(
            slot.role is Role.NUMBER and slot.parameter.name in naming.LAST_PIECE for slot in slots
        )
        in_pieces = entry.short_name in naming.FEEDS or says_when_done
        if (
            in_pieces
            and subject(entry).tag
            and not product(entry).tag
            and Role.BUFFER in self._catalog.roles(entry)
        ):
            context = context or [caller.obtain(subject(entry), entry)]
            piece, rest = script.choice(256), script.name("rest")
            script.do(f"size_t {rest} = ousast.size;")
            with script.block(f"while ({piece} && {rest} > (ousast.size = {piece}))"):
                script.more_to_come = True
                expression, _ = caller.call(entry, fed=True, on=context)
                script.more_to_come = False
                success = self._catalog.usage.success(entry, expression, self._catalog.api)
                script.do(f"if (!({success})) {rest} = ousast.size;" if success else f"{expression};")
                script.do(f"ousast.data += ousast.size, {rest} -= ousast.size;")
            script.do(f"ousast.size = {rest};")
            script.only_if(f"{rest} || !{piece}")
        return caller.perform(entry, fed=True, on=context)

    def _is_pulled(self, step: Function) -> bool:
        """Whether each call gives one more piece, and its result says when there is none."""
        words = set(naming.words(step.short_name))
        gives_pieces = len(step.parameters) > 1 - bool(step.owner) or "next" in words
        return (
            gives_pieces
            and step.short_name not in naming.COMPLETES
            and "load" not in words
            and step.result.kind is not Kind.VOID
        )

    def _pull(self, step: Function, holder: Object) -> None:
        script = self._script
        count, going = script.name("count"), script.name("going")
        script.do(f"int {going} = 1;")
        with script.block(f"for (int {count} = 0; {going} && {count} < {_MOST_PULLS}; {count}++)"):
            script.do(f"{going} = 0;")
            if Role.OUTPUT in self._catalog.roles(step):
                script.only_if(f"{self._caller.call(step, fed=False, on=[holder])[0]} > 0")
            else:
                self._caller.perform(step, fed=False, on=[holder])
            script.do(f"{going} = 1;")

    def _use(self, results: Sequence[Object]) -> None:
        """One function for each input: in what order several may be called is not known."""
        script = self._script
        for result in results:
            uses = self._uses(result)
            choice = script.choice(len(uses)) if uses else ""
            knobs = list(script.knobs)
            for number, use in enumerate(uses):
                script.knobs = list(knobs)
                with script.attempt(), script.block(f"if ({choice} == {number})"):
                    self._apply(use, result)

    def _apply(self, use: Function, result: Object) -> None:
        fed = Role.STRING in self._catalog.roles(use) and use.short_name in naming.LOOKS_UP
        on = [result]
        if fed or self._takes_two(use, result):
            self._script.do("ousast_next_part();")
        if self._takes_two(use, result):
            on += self._caller.perform(self._entry, fed=True)[:1]
        self._caller.perform(use, fed=fed, on=on, checked=False)

    def _takes_two(self, use: Function, result: Object) -> bool:
        count = sum(one.type.object.tag == result.type.tag for one in use.parameters)
        return count == 2 and not use.owner and product(self._entry).tag == result.type.tag

    def _uses(self, result: Object) -> list[Function]:
        """Functions that take any such object whole. Accessors may expect a subtype, and others may take it over."""
        catalog = self._catalog

        def is_fair(use: Function) -> bool:
            name, roles = use.short_name, catalog.roles(use)
            others = [
                one.type.object
                for one in use.parameters[not use.owner :]
                if one.type.object.tag == result.type.tag
            ]
            may_replace_it = (
                product(use).tag == result.type.tag and not subject(use).const and name not in naming.LOOKS_UP
            )
            if name in naming.DESTROYS or name in naming.CHANGES or name in naming.MAKES or may_replace_it:
                return False
            if (result.type.const and not subject(use).const) or roles & (INPUTS - {Role.STRING}):
                return False
            if others and not all(one.const for one in others) and name not in naming.USES:
                return False
            if Role.STRING in roles and name in naming.LOOKS_UP:
                return subject(use).const or "pointer" in naming.words(name)
            gives_text = (
                any(one.type.pointee.is_text for one in use.parameters) and name not in naming.LOOKS_UP
            )
            patches = bool(others) and all(one.const for one in others)
            return use.short_name in naming.USES or Role.SINK in roles or gives_text or patches

        fair = nearest_family(filter(is_fair, catalog.operations(result.type)), self._entry)
        fair = [use for use in fair if use.name != self._entry.name]
        usage = catalog.usage
        return sorted(fair, key=lambda use: (use.short_name not in naming.WRITES, -len(usage.reach(use))))[
            :_MOST_USES
        ]
