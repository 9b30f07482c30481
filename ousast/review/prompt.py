"""What a model is shown of some cases in one file."""

from collections.abc import Iterator, Sequence

from ousast.agents.shown import Shown
from ousast.review.case import Case, Tree
from ousast.source import reading
from ousast.source.caps import clip
from ousast.source.redaction import masked_code
from ousast.storage import digest

MOST_CALLERS = 8

_CALLER_WIDTH = 100
_HEAD_LINES = 3


def dossier(tree: Tree, cases: Sequence[Case], shown: Shown, *, lines: int, with_callers: bool, threat: str) -> str:
    parts = [f"Threat model: {threat}"] if threat else []
    for number, case in enumerate(cases, 1):
        lead = case.lead
        parts.append(f"Candidate {number}, {lead.title}: {masked_code(lead.evidence)}\n{case.question}")
        parts[-1] += "".join(f"\n{shown.take(text)}" for text in _code(tree, case, lines))
        if with_callers and not any(earlier.function == case.function for earlier in cases[: number - 1]):
            parts[-1] += "".join(f"\n{text}" for text in _callers(tree, case))
    # Or a change in a callee, which is not shown, would be answered from the response cache.
    return "\n\n".join([*parts, f"Version {digest(*(case.content for case in cases))[:6]}."])


def _code(tree: Tree, case: Case, most: int) -> Iterator[str]:
    """Input flows down to a sink, so of a long function we show its head and what precedes the line."""
    function = case.function
    first = max(function.first_line, min(case.lead.line - most * 3 // 4, function.last_line - most))
    if first - function.first_line > _HEAD_LINES:
        yield reading.excerpt(tree.target, function.file, function.first_line, function.first_line + _HEAD_LINES - 1)
    else:
        first = function.first_line
    last = min(function.last_line, max(first + most, case.lead.line))
    yield reading.excerpt(tree.target, function.file, first, last)


def _callers(tree: Tree, case: Case) -> Iterator[str]:
    calls = tree.index.callers(case.function)
    for call in calls[:MOST_CALLERS]:
        caller = call.caller
        text = "".join(tree.lines(caller.file)[call.line - 1 : call.line]).strip()
        place = clip(f"{caller.file}:{call.line} in {caller.name}", 2 * _CALLER_WIDTH)
        yield f"Called at {place}: {clip(text, _CALLER_WIDTH)}"
    if more := calls[MOST_CALLERS:]:
        yield f"It has {len(more)} more callers."
