"""Cards that ask for sequences of API calls, around public functions that free or move part of a live object."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import dropwhile
from typing import NamedTuple

from ousast.cards.brief import Brief
from ousast.cards.codebase import Codebase, nearest_first
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter
from ousast.cards.strategies.driver import destroys, show_contract, show_related
from ousast.runners.native.drivers import api, naming
from ousast.source.facts import Function

_MOST_BEHIND = 4
_CARDS_PER_OBJECT = 6
_SHOWN_LINES = 40
_RELEASE = re.compile(
    r"(?i)(?:free(?!z)|realloc|dealloc|delete|destroy|release|decref|unref)(?:\w*\s*\(|\[?\]? )([^;]*)"
)
_LOCAL = re.compile(r"\w\s*\*+\s*(\w+)\s*[=;,]")
_CHANGES = naming.Vocabulary("reset clear replace detach remove del resize grow set insert append add move swap merge")


class _Release(NamedTuple):
    function: Function
    line: int


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    candidates = []
    for function, declared in context.interface.by_definition.items():
        subject = _subject(declared)
        is_change = subject and declared.short_name in _CHANGES and not destroys(declared, {subject})
        is_product = context.codebase.is_product(function.file)
        if is_change and is_product and (releases := _releases(context.codebase, function)):
            objects = sum(bool(one.type.pointee.object.tag) for one in declared.parameters)
            # More objects score higher, since two of them may be the same one, or own each other.
            score = 2 * min(objects, 3) + min(len(releases), 4)
            if releases[0].function == function:
                score += 4
            candidates.append((score, function, declared, subject, releases[0]))
    cards: Counter[str] = Counter()
    examined = set()
    for score, function, declared, subject, release in sorted(candidates, key=lambda one: -one[0]):
        if release not in examined and cards[subject] < _CARDS_PER_OBJECT:
            examined.add(release)
            cards[subject] += 1
            ask = (
                f"{declared.name} changes a live {subject}, and line {release.line} of {release.function.name} frees or"
                " moves memory. With add_driver, let the input choose a sequence of calls around it:"
                f' #include "{declared.include}".'
            )
            yield CardDraft(function, score / cards[subject], ask, partial(_show, context, function, release))


def _subject(function: api.ApiFunction) -> str:
    """Return the type of the object that the function may change, or an empty text."""
    if function.owner:
        return "" if function.is_constructor else function.owner.tag
    return next((one.type.pointee.object.tag for one in function.parameters[:1] if not one.type.pointee.const), "")


def _releases(codebase: Codebase, function: Function) -> list[_Release]:
    """Return the places that free or move memory, in the function and its nearest callees.

    Freeing a local is left out, as it is mostly the clean-up after a failure and leaves no stale pointer.
    """

    def helpers(caller: Function) -> Iterator[Function]:
        return (callee for callee in codebase.callees(caller) if not _RELEASE.search(f"{callee.name}("))

    found = []
    for one in nearest_first(function, helpers, _MOST_BEHIND):
        body = [*dropwhile(lambda statement: "{" not in statement[1], codebase.statements(one))]
        own = set(_LOCAL.findall("\n".join(text for _, text in body).partition("{")[2]))
        for line, text in body:
            if (release := _RELEASE.search(text.rpartition("{")[2])) and release[1].strip(" )") not in own:
                found.append(_Release(one, line))
    return found


def _show(context: CardContext, function: Function, release: _Release, brief: Brief) -> None:
    interface = context.interface
    declared = interface.by_definition[function]
    show_contract(brief, interface, declared, callers=0)
    brief.code(release.function, release.line, _SHOWN_LINES)
    if release.function != function:
        brief.code(function, most=_SHOWN_LINES)
    show_related(brief, interface, declared)
    brief.definitions([_subject(declared)])


DRAFTERS = (Drafter(_drafts, (Capability.DRIVERS,), asks_for_driver=True),)
