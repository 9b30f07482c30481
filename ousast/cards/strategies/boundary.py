"""Cards that ask for boundary values: in risky code that the fuzzer runs, or in public functions that take text."""

import re
from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import LONE_FUNCTION_LINES, Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import MAY_FAIL
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter, named
from ousast.cards.frontier import GapKind
from ousast.runners.registry import language_of_file
from ousast.runners.testcases.language import language_named
from ousast.source.facts import bare_name

_SHOWN_SINKS = 4
_REVIEWED_LINES = 100
_HEAD_LINES = 6


def _in_fuzzed_code(context: CardContext) -> Iterator[CardDraft]:
    for gap in context.frontier.gaps:
        if gap.kind is not GapKind.REVIEW:
            continue
        sinks = context.codebase.sinks(gap.function)
        unchecked = list(dict.fromkeys(sink for sink in sinks if sink.unchecked))[:_SHOWN_SINKS]
        ask = f"The fuzzer runs {named(gap.function)} without a crash. Look for a boundary value that it has missed."
        if unchecked:
            uses = ", ".join(f"`{value}` ({operation}, line {line})" for line, operation, value in unchecked)
            ask += f" Not compared in it before use: {uses}."
        focus = next((sink.line for sink in (*unchecked, *sinks)), None)
        show = partial(Brief.code, function=gap.function, line=focus, most=_REVIEWED_LINES)
        yield CardDraft(gap.function, gap.score, ask, show, Scope.BROAD, kind=gap.kind, line=focus)


def _in_public_functions(context: CardContext) -> Iterator[CardDraft]:
    codebase, runner = context.language_code, context.runner
    for function, routine in codebase.routines.items():
        if not (routine.exported and routine.parameters):
            continue
        # A command of the user's own covers files of several languages.
        lines, name = codebase.body(function), language_of_file(function.file)
        language = language_named(name, runner.target, runner.settings) if name else context.language
        head = " ".join(lines[:_HEAD_LINES]).partition("{")[0]
        parameters = head.partition(bare_name(function.name))[2].partition(")")[0]
        if language.is_importable(function.file) and re.search(language.takes_text, parameters):
            score = len(MAY_FAIL.findall("\n".join(lines))) + len(lines) / LONE_FUNCTION_LINES
            ask = f"Find input on which {function.name}, or what it calls, fails."
            show = partial(Brief.lone_function, function=function)
            yield CardDraft(function, score, ask, show, kind="entry", stands_alone=True)


DRAFTERS = (
    Drafter(_in_fuzzed_code, (Capability.EDGES,), open_cards=12, is_live=True),
    Drafter(_in_public_functions, open_cards=48),
)
