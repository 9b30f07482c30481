"""Cards from the fuzzer's coverage: where it stopped, and risky code that it runs without a crash."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.draft import CardContext, CardDraft, named
from ousast.cards.frontier import CoverageGap, GapKind
from ousast.source.facts import Call

_SHOWN_SINKS = 4
_REVIEWED_LINES = 100


def frontier(context: CardContext) -> Iterator[CardDraft]:
    for lead in context.frontier.leads:
        function = lead.function
        if lead.kind is GapKind.FRONTIER:
            ask = f"The fuzzer never entered {named(function)}. Get an input into it, and break it."
            gate = Call(lead.gate, function.name, lead.line)
            yield CardDraft(function, lead.score, ask, partial(Brief.code, function=function), Scope.BROAD, gate=gate)
        elif lead.kind is GapKind.BRANCH:
            ask = f"The fuzzer never ran line {lead.line} of {named(function)}. Get an input there, and break it."
            show = partial(Brief.code, function=function, line=lead.line)
            yield CardDraft(function, lead.score, ask, show, kind=lead.kind, line=lead.line, must_run_line=True)


def boundaries(context: CardContext) -> Iterator[CardDraft]:
    return (_review(context, lead) for lead in context.frontier.leads if lead.kind is GapKind.REVIEW)


def _review(context: CardContext, lead: CoverageGap) -> CardDraft:
    sinks = context.codebase.ranking.sinks(lead.function)
    unchecked = list(dict.fromkeys(sink for sink in sinks if sink.unchecked))[:_SHOWN_SINKS]
    ask = f"The fuzzer runs {named(lead.function)} without a crash. Look for a boundary value that it has missed."
    if unchecked:
        uses = ", ".join(f"`{value}` ({operation}, line {line})" for line, operation, value in unchecked)
        ask += f" Not compared in it before use: {uses}."
    focus = next((sink.line for sink in (*unchecked, *sinks)), None)
    show = partial(Brief.code, function=lead.function, line=focus, most=_REVIEWED_LINES)
    return CardDraft(lead.function, lead.score, ask, show, Scope.BROAD, kind=lead.kind, line=focus)
