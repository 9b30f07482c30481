"""Cards for assumptions that a memory operation relies on and other code must uphold, such as an asserted bound."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ousast.cards.brief import Brief
from ousast.cards.codebase import Codebase
from ousast.cards.draft import CardContext, CardDraft, Drafter, named
from ousast.runners.native.drivers import naming
from ousast.source.caps import clip
from ousast.source.facts import Function, Sink
from ousast.source.ranking import danger

_LINES_RELYING = 15
_SHOWN_LINES = 45
_SHOWN_KEEPERS = 5
_KEEPER_LINES = 6
_WIDTH = 240
_ASSERTION = re.compile(
    r"(?i)\b(?!_?static)\w*(?:assert|assume|dcheck)\w*!?\s*\((?!sizeof)([^;]*(?:<(?!<)|[^->]>)[^;]*)\)"
)
_PROMISE = re.compile(
    r"(?i)\b(callers? (must|should|has|have|is responsible|ensures?|guarantees?)"
    r"|(assum(es?|ing|ed)|guarantee[ds])\b.*\b(size|length|bytes|buffer|fits?|valid|bounds?|range|terminated|space)"
    r"|(already|previously) (been )?(checked|validated|verified)|(must be|should be|always) (large|big|long) enough"
    r"|(cannot|can't|can never|won't) (overflow|exceed|happen)|no need to check|never (exceeds?|more|larger))\b"
)
_VALUE = re.compile(r"\b[A-Za-z_]\w*\b(?!->|\.|\s*\(|\[[^][]*\]\.)")
_FIELD = re.compile(r"\b(\w+)(?:\[[^][]*\]|\))?(?:->|\.)(\w+)\b(?!->|\.|\s*\()")
_WRITE = re.compile(_FIELD.pattern + r"\s*(?:[-+*|]?=(?!=)(?!\s*(?:0|NULL)\s*;)|\+\+|--)")
_DECLARATION = re.compile(r"\b(?!return|else|const)(\w+)(?:[\s*&]|\bconst\b)+(\w+)\s*[,;=)[]")


class _Promise(NamedTuple):
    line: int
    claim: str
    terms: str
    """The piece of source in which the assumption's fields and parameters appear."""
    score: float


_Writers = dict[tuple[str, str], list[tuple[Function, int]]]
"""The functions and lines that assign to each struct field.

The key is the struct's type and the field's name. If the type is unknown, the variable's name stands in for it.
"""


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase = context.codebase
    writers = _writers(codebase)
    for function in codebase.product:
        if codebase.sinks(function):
            for promise in sorted(_promises(codebase, function), key=lambda one: -one.score):
                if keepers := _keepers(codebase, function, promise, writers):
                    ask = f"{named(function)} {promise.claim} Find an input for which that does not hold."
                    show = partial(_show, function, promise, keepers)
                    yield CardDraft(function, promise.score, ask, show, line=promise.line)
                    break


def _promises(codebase: Codebase, function: Function) -> Iterator[_Promise]:
    code = dict(codebase.statements(function))
    sinks = [sink for sink in codebase.sinks(function) if not _ASSERTION.search(code.get(sink.line, ""))]

    def relying(line: int) -> list[Sink]:
        return [sink for sink in sinks if 0 <= sink.line - line <= _LINES_RELYING and sink.operation != "release"]

    def text_of(some: list[Sink]) -> str:
        return " ".join(code.get(sink.line, "") for sink in some)

    for line, text in code.items():
        if (found := _ASSERTION.search(text)) and (values := _values(found[1])):
            behind = [sink for sink in relying(line + 1) if values & _values(text_of([sink]))]
            if behind:
                claim = f"asserts `{clip(found[1], _WIDTH)}` at line {line}, and line {behind[0].line} relies on it."
                yield _Promise(line, claim, found[1], 12 + min(danger(behind), 12))
    for line, sentence in codebase.comments(function):
        if _PROMISE.search(sentence) and (behind := relying(line)):
            claim = f'relies at line {behind[0].line} on what a comment says: "{clip(sentence, _WIDTH)}"'
            yield _Promise(behind[0].line, claim, text_of(behind), 8 + min(danger(behind), 12))
    for sink in sinks:
        field = found[2] if (found := _FIELD.search(sink.unchecked)) else ""
        if sink.operation in ("copy", "write") and (field in naming.LENGTH or field in naming.POSITION):
            claim = f"trusts that `{sink.unchecked}` fits its buffer, in the {sink.operation} at line {sink.line}."
            yield _Promise(sink.line, claim, sink.unchecked, 9 if sink.operation == "copy" else 8)


def _values(code: str) -> set[str]:
    """Return the names of the fields and variables in the code. Of `a->b`, only `b` is returned."""
    return set(_VALUE.findall(code))


def _types(codebase: Codebase, function: Function) -> dict[str, str]:
    """Return the type of each of the function's parameters and locals."""
    code = " ".join(text.strip() for _, text in codebase.statements(function))
    return {name: kind for kind, name in reversed(_DECLARATION.findall(code))}


def _writers(codebase: Codebase) -> _Writers:
    """Return the places that assign to each struct field. Assigning zero is left out, as it cannot exceed a bound."""
    writers: _Writers = defaultdict(list)
    for function in codebase.product:
        writes = [(line, found) for line, text in codebase.statements(function) for found in _WRITE.findall(text)]
        types = _types(codebase, function) if writes else {}
        for line, (holder, field) in writes:
            writers[types.get(holder, holder), field].append((function, line))
    return writers


def _keepers(codebase: Codebase, function: Function, promise: _Promise, writers: _Writers) -> dict[Function, int]:
    """Return the other functions that set a value which the assumption is about, each with the line that does so.

    They either pass the value to `function` or assign it to a field.
    """
    types = _types(codebase, function)
    fields = [(types.get(holder, holder), field) for holder, field in _FIELD.findall(promise.terms)]
    written = [place for field in fields for place in writers.get(field, ())]
    parameters = _values(codebase.code(function).partition("{")[0].partition("(")[2])
    calls = codebase.callers(function) if _values(_FIELD.sub("", promise.terms)) & parameters else []
    passed = [(call.caller, call.line) for call in calls][: _SHOWN_KEEPERS // 2 if written else None]
    keepers: dict[Function, int] = {}
    for keeper, line in (*passed, *written):
        if keeper != function:
            keepers.setdefault(keeper, line)
    return keepers


def _show(function: Function, promise: _Promise, keepers: dict[Function, int], brief: Brief) -> None:
    brief.code(function, min(promise.line + _SHOWN_LINES // 4, function.last_line), _SHOWN_LINES)
    for keeper, line in list(keepers.items())[:_SHOWN_KEEPERS]:
        brief.code(keeper, line, _KEEPER_LINES, f"{keeper.name} must keep it:")
    if others := [f"{keeper.name}:{line}" for keeper, line in keepers.items()][_SHOWN_KEEPERS:]:
        brief.paragraph(f"So must: {clip(', '.join(others), _WIDTH)}")


DRAFTERS = (Drafter(_drafts),)
