"""Cards for code that no input has run, right beside code that has run."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import nearest_first
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter, named
from ousast.cards.frontier import MOST_BEHIND, UNENTERED_SCORE, UNRUN_LINE_SCORE, GapKind
from ousast.runners.measured import FileLines
from ousast.source.facts import Call, Function


def _from_edges(context: CardContext) -> Iterator[CardDraft]:
    for kind, function, entered, line, score in context.frontier.gaps:
        if kind is GapKind.FRONTIER:
            ask = f"The fuzzer never entered {named(function)}. Get an input into it, and break it."
            show, call = partial(Brief.code, function=function), Call(entered, function.name, line)
            yield CardDraft(function, score, ask, show, Scope.BROAD, blocked_call=call)
        elif kind is GapKind.BRANCH:
            ask = f"The fuzzer never ran line {line} of {named(function)}. Get an input there, and break it."
            show = partial(Brief.code, function=function, line=line)
            yield CardDraft(function, score, ask, show, kind=kind, line=line, must_run_line=True)


def _from_lines(context: CardContext) -> Iterator[CardDraft]:
    """Yield drafts from line coverage, for risky functions and lines that no input has run.

    A file with no coverage data gets none, since it may just not have been measured.
    """
    codebase, measured = context.codebase, context.runner.lines_run()
    known = {one: _was_entered(one, measured[one.file]) for one in codebase.product if one.file in measured}
    entered = [function for function, was_entered in known.items() if was_entered]

    def unentered(function: Function) -> Iterator[Function]:
        return (callee for callee in codebase.callees(function) if known.get(callee) is False)

    callers = {callee: function for function in entered for callee in unentered(function)}
    for function, caller in callers.items():
        if risk := sum(map(codebase.risk, nearest_first(function, unentered, MOST_BEHIND))):
            ask = f"Inputs reach {caller.name}, but none entered {named(function)}. Get an input into it, and break it."
            yield CardDraft(function, UNENTERED_SCORE + risk, ask, partial(Brief.code, function=function), Scope.BROAD)
    for function in entered:
        code, reached = measured[function.file]
        if missed := [sink.line for sink in codebase.sinks(function) if sink.line in code and sink.line not in reached]:
            ask = f"No input ran line {missed[0]} of {named(function)}. Get an input there, and break it."
            show = partial(Brief.code, function=function, line=missed[0])
            # A probe of these runners cannot tell whether a line ran, so entering the function reaches the card.
            yield CardDraft(function, UNRUN_LINE_SCORE + len(missed), ask, show, kind=GapKind.BRANCH)


def _was_entered(function: Function, lines: FileLines) -> bool:
    """Return whether any line of the function's body has run.

    Merely loading a script runs each function's first line, so that line counts only in a one-line function.
    """
    return not lines.reached.isdisjoint(range(min(function.first_line + 1, function.last_line), function.last_line + 1))


DRAFTERS = (
    Drafter(_from_edges, (Capability.EDGES,), open_cards=48, is_live=True, ignores_findings=True),
    Drafter(_from_lines, (Capability.LINES,), open_cards=12, is_live=True, ignores_findings=True),
)
