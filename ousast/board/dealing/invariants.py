"""Cards for promises that a memory operation relies on, and that other code has to keep."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ousast.board.dealing.brief import Brief
from ousast.board.dealing.codebase import Codebase
from ousast.board.dealing.comments import comments
from ousast.board.dealing.prospect import Prospect, Scene, named
from ousast.probe.drivers import naming
from ousast.source.caps import clip
from ousast.source.facts import Function, Sink
from ousast.source.ranking import danger

_LINES_RELYING = 15
_SHOWN_LINES = 45
_SHOWN_KEEPERS = 5
_KEEPER_LINES = 6
_WIDTH = 240
_ASSERTION = re.compile(r"(?i)\b(?!_?static)\w*(?:assert|assume|dcheck)\w*\s*\((.*(?:<(?!<)|[^->]>).*)\)")
_PROMISE = re.compile(
    r"(?i)\b(callers? (must|should|has|have|is responsible|ensures?|guarantees?)|assum(es?|ing|ed)|guarantee[ds]"
    r"|(already|previously) (been )?(checked|validated|verified)|(large|big|long) enough|enough (space|room)"
    r"|(cannot|can't|can never|won't) (overflow|exceed|happen)|no need to check|never (exceeds?|more|larger))\b"
)
_NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
_FIELD = re.compile(r"(?:->|\.)(\w+)\b(?!->|\.|\s*\()")
_WRITE = re.compile(r"(?:->|\.)(\w+)\s*(?:[-+*|]?=(?!=)(?!\s*(?:0|NULL)\s*;)|\+\+|--)")


class _Promise(NamedTuple):
    line: int
    claim: str
    terms: str
    """The code whose fields and parameters it is about."""
    score: float


_Writers = dict[str, list[tuple[Function, int]]]


def prospects(scene: Scene) -> Iterator[Prospect]:
    codebase = scene.codebase
    writers = _writers(codebase)
    for function in codebase.product:
        if codebase.ranking.sinks(function):
            for promise in sorted(_promises(codebase, function), key=lambda one: -one.score):
                if keepers := _keepers(codebase, function, promise, writers):
                    ask = f"{named(function)} {promise.claim} Find an input for which that does not hold."
                    show = partial(_show, function, promise, keepers)
                    yield Prospect(function, promise.score, ask, show, line=promise.line)
                    break


def _promises(codebase: Codebase, function: Function) -> Iterator[_Promise]:
    sinks, code = codebase.ranking.sinks(function), dict(codebase.statements(function))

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
    for line, sentence in comments(codebase, function):
        if _PROMISE.search(sentence) and (behind := relying(line)):
            claim = f'relies at line {behind[0].line} on what a comment says: "{clip(sentence, _WIDTH)}"'
            yield _Promise(behind[0].line, claim, text_of(behind), 8 + min(danger(behind), 12))
    for sink in sinks:
        field = next(iter(_FIELD.findall(sink.unchecked)), "")
        if sink.operation in ("copy", "write") and (field in naming.LENGTH or field in naming.POSITION):
            claim = f"trusts that `{sink.unchecked}` fits its buffer, in the {sink.operation} at line {sink.line}."
            yield _Promise(sink.line, claim, sink.unchecked, 8 + (sink.operation == "copy"))


def _values(code: str) -> set[str]:
    """The fields and variables in it, less the objects that hold those fields."""
    return {*_FIELD.findall(code), *re.findall(rf"{_NAME.pattern}\b(?!->|\.|\s*\()", code)}


def _writers(codebase: Codebase) -> _Writers:
    """By the name of the field. Setting one to zero breaks no bound."""
    writers: _Writers = defaultdict(list)
    for function in codebase.product:
        for line, text in codebase.statements(function):
            for field in _WRITE.findall(text):
                writers[field].append((function, line))
    return writers


def _keepers(codebase: Codebase, function: Function, promise: _Promise, writers: _Writers) -> dict[Function, int]:
    """Where other functions write the fields that the promise is about, or pass the parameters."""
    written = [place for field in _FIELD.findall(promise.terms) for place in writers.get(field, ())]
    # Fields are matched by name alone, which is surest within one file.
    written = [place for place in written if place[0].file == function.file] or written
    parameters = _NAME.findall(codebase.code(function).partition("{")[0].partition("(")[2])
    calls = codebase.callers(function) if _values(promise.terms).intersection(parameters) else []
    passed = [(call.caller, call.line) for call in calls][: _SHOWN_KEEPERS // 2 if written else None]
    return {keeper: line for keeper, line in (*passed, *written) if keeper != function}


def _show(function: Function, promise: _Promise, keepers: dict[Function, int], brief: Brief) -> None:
    brief.code(function, min(promise.line + _SHOWN_LINES // 4, function.last_line), _SHOWN_LINES)
    for keeper, line in list(keepers.items())[:_SHOWN_KEEPERS]:
        brief.code(keeper, line, _KEEPER_LINES, f"{keeper.name} must keep it:")
    if others := [f"{keeper.name}:{line}" for keeper, line in keepers.items()][_SHOWN_KEEPERS:]:
        brief.paragraph(f"So must: {clip(', '.join(others), _WIDTH)}")
