"""Plans the calls of each driver: pass the input to an API function, finish processing it, and use the result."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiFunction, Type, TypeKind
from ousast.runners.native.drivers.calls import Caller
from ousast.runners.native.drivers.catalog import ApiCatalog, product, subject
from ousast.runners.native.drivers.roles import INPUTS, Role
from ousast.runners.native.drivers.script import CannotCallSafely, Object, Script

_MOST_STEPS = 3
_MOST_PULLS = 512
_MOST_ALTERNATIVES = 3
_MOST_SETTERS = 32
_MOST_USES = 24
_ASSERTS_A_SUBTYPE = re.compile(r"(?i)assert\w*\s*\([^;]*(type|kind|\btag\b|_isa?_|\bis_?[a-z]+\()")
_NEVER = (naming.DESTROYS, naming.CHANGES, naming.RUNS, naming.MANAGES_MEMORY, naming.COMPLETES)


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
    """Return the functions that could process the input after `entry`, in case `entry` only opens or stores it.

    Calling one may rule out calling another, so each gets its own driver.
    """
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
        """Write code that creates the object that the entry point works on, and sets callbacks on it.

        Return that object in a list, which is empty if no callback can be set. Much of a parser's code runs only when
        callbacks are set.
        """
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
        """If the entry point takes its input in pieces, write a loop that feeds it all but the last piece.

        The fuzzer picks the size of the pieces. Return the objects on which to make the last call.
        """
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
        """Write code that passes the entry point's result to one more API function, which the fuzzer picks.

        Only one is called for each input, since the valid order of several calls is not known.
        """
        script = self._script
        options = [
            (result, use)
            for result in results
            for use in _uses(self._catalog, self._entry, result.type, is_finished=is_finished)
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
        others = _others_of_its_kind(use, result.type)
        # A second result from the same context may be the first result again, or a part of it.
        can_make_another = product(self._entry).tag == result.type.tag and not subject(self._entry).tag
        if others[1:] or (others and not can_make_another):
            raise CannotCallSafely
        if fed or others:
            self._script.do("ousast_next_part();")
        second = self._caller.perform(self._entry, fed=True)[:1] if others else []
        self._caller.perform(use, fed=fed, on=[result, *second], checked=False)


def _sets_a_source(setter: ApiFunction) -> bool:
    """Return whether a setter installs a callback from which the library would read, instead of the fuzzer's input."""
    taken = (one.type for callback in setter.parameters for one in callback.type.pointee.parameters)
    return setter.short_name in naming.SOURCES and sum(one.is_bytes and not one.pointee.const for one in taken) > 1


def _is_pulled(step: ApiFunction) -> bool:
    """Return whether a function should be called in a loop, like `next_token`, until its result says to stop."""
    words = naming.words(step.short_name)
    gives_pieces = len(step.parameters) > (not step.owner) or "next" in words
    does_it_all = step.short_name in naming.COMPLETES or "load" in words
    return gives_pieces and not does_it_all and step.result.kind is not TypeKind.VOID


def _uses(catalog: ApiCatalog, entry: ApiFunction, result: Type, *, is_finished: bool) -> list[ApiFunction]:
    """Return the functions that can safely be called on an entry point's result.

    Those that print or serialise it come first, and then those that reach the most code.
    """
    operations = catalog.operations(result, entry)
    # An accessor may expect one subtype, and a context's state is unknown. A plain result has neither risk.
    has_subtypes = any(one.short_name in naming.TELLS_SUBTYPE for one in operations)
    subtypes = _subtype_words(catalog, operations) - set(naming.words(entry.name)) - set(naming.words(result.name))
    any_use_is_safe = is_finished and not has_subtypes and subject(entry).tag != result.tag
    later = [one for one in catalog.taking_later(result) if one.short_name in naming.USES]
    safe = [
        use
        for use in (*operations, *later)
        if not _is_for_one_subtype(catalog, use, subtypes)
        if _is_harmless(catalog, use, result) and (_takes_it_whole(catalog, use, result) or any_use_is_safe)
    ]
    safe.sort(key=lambda use: (use.short_name not in naming.WRITES, -len(catalog.usage.reach(use))))
    return safe[:_MOST_USES]


def _others_of_its_kind(use: ApiFunction, result: Type) -> list[Type]:
    """Return the types of the parameters of `use` that need a second object like `result`, as a comparison does."""
    same = [one.type.object for one in use.parameters if one.type.object.tag == result.tag]
    return same if use.owner else same[1:]


def _subtype_words(catalog: ApiCatalog, operations: Sequence[ApiFunction]) -> set[str]:
    """Return the words that name the kinds of value that an object may hold, such as `array` for a JSON value.

    They come from the names of functions such as `is_array`, and from the enums that such functions return.
    """
    predicates = [one for one in operations if one.short_name in naming.TELLS_SUBTYPE]
    members = [member for one in predicates for member in catalog.api.enums.get(one.result.tag, ())]
    return {word for name in (*(one.short_name for one in predicates), *members) for word in naming.words(name)[-1:]}


def _is_for_one_subtype(catalog: ApiCatalog, use: ApiFunction, subtypes: set[str]) -> bool:
    words = naming.words(use.short_name)
    # In `to_string`, the word after `to` names the output and not the subtype.
    about = set(words[: words.index("to")] if "to" in words else words)
    return bool(about & subtypes or _ASSERTS_A_SUBTYPE.search(catalog.usage.definition(use)))


def _is_harmless(catalog: ApiCatalog, use: ApiFunction, result: Type) -> bool:
    """Guess whether a driver can call `use` on an object without misusing the API.

    Above all, the function must not free or replace the object, or need an index into it.
    """
    name, others = use.short_name, _others_of_its_kind(use, result)
    if any(name in verbs for verbs in _NEVER) or catalog.frees_its_argument(use):
        return False
    only_reads = subject(use).const or name in naming.LOOKS_UP or name in naming.COPIES
    may_replace_it = product(use).tag == result.tag and not only_reads
    may_take_over = any(not one.const for one in others) and name not in naming.USES
    takes_an_index = any(
        one.name in naming.POSITION or one.name in ("i", "n") for one in use.parameters if one.type.is_scalar
    )
    takes_more_input = catalog.roles(use) & (INPUTS - {Role.STRING})
    starts_over = name in naming.MAKES and not only_reads
    breaks_const = result.const and not subject(use).const
    return not (may_replace_it or may_take_over or takes_an_index or takes_more_input or starts_over or breaks_const)


def _takes_it_whole(catalog: ApiCatalog, use: ApiFunction, result: Type) -> bool:
    name, roles = use.short_name, catalog.roles(use)
    if name in naming.LOOKS_UP:
        return Role.STRING in roles and catalog.does_real_work(use)
    gives_text = any(one.type.pointee.is_text for one in use.parameters)
    is_conversion = "to" in naming.words(name)
    if is_conversion and not (use.result.is_text or gives_text or use.result.object.tag == "std::string"):
        return False
    return name in naming.USES or Role.SINK in roles or gives_text or bool(_others_of_its_kind(use, result))
