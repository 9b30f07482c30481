"""Splits the leads into batches, and writes what a model is shown of a batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ousast.agents.shown import Shown
from ousast.review.tree import Tree
from ousast.source.caps import clip
from ousast.source.leads.lead import Lead
from ousast.source.privacy.secrets import masked_code
from ousast.source.tools import reading
from ousast.storage import digest
from ousast.weaknesses import WEAKNESSES

_MOST_CALLERS = 8
_CALLER_WIDTH = 100
_HEAD_LINES = 3


Batch = tuple[Lead, ...]


def prompt_for(tree: Tree, leads: Sequence[Lead], shown: Shown, *, lines: int, with_callers: bool, threat: str) -> str:
    parts = [f"Threat model: {threat}"] if threat else []
    for number, lead in enumerate(leads, 1):
        parts.append(
            f"Candidate {number}, {lead.title}: {masked_code(lead.evidence)}\n{WEAKNESSES[lead.kind].question}"
        )
        parts[-1] += "".join(f"\n{shown.take(text)}" for text in _code(tree, lead, lines))
        if with_callers and not any(earlier.definition == lead.definition for earlier in leads[: number - 1]):
            parts[-1] += "".join(f"\n{text}" for text in _callers(tree, lead))
    # Callees are not shown, so without the version a change in one would be answered from the response cache.
    return "\n\n".join([*parts, f"Version {digest(*(lead.content for lead in leads))[:6]}."])


def _code(tree: Tree, lead: Lead, most: int) -> Iterator[str]:
    """Yield the source of the lead's function.

    Of a long one, yield only its first lines and those around the dangerous call, mostly before it.
    """
    function = lead.definition
    first = max(function.first_line, min(lead.line - most * 3 // 4, function.last_line - most))
    if first - function.first_line > _HEAD_LINES:
        yield reading.excerpt(tree.target, function.file, function.first_line, function.first_line + _HEAD_LINES - 1)
    else:
        first = function.first_line
    last = min(function.last_line, max(first + most, lead.line))
    yield reading.excerpt(tree.target, function.file, first, last)


def _callers(tree: Tree, lead: Lead) -> Iterator[str]:
    calls = tree.index.callers(lead.definition)
    for call in calls[:_MOST_CALLERS]:
        caller = call.caller
        text = "".join(tree.lines(caller.file)[call.line - 1 : call.line]).strip()
        place = clip(f"{caller.file}:{call.line} in {caller.name}", 2 * _CALLER_WIDTH)
        yield f"Called at {place}: {clip(text, _CALLER_WIDTH)}"
    if more := calls[_MOST_CALLERS:]:
        yield f"It has {len(more)} more callers."


def batches(leads: Sequence[Lead], size: int) -> list[Batch]:
    """Split the leads into batches of up to `size` from one file, with the files in the order of their first leads.

    Pass finished leads too. The batches then stay the same, so a resumed Run sends the same prompts.
    """
    files = defaultdict(list)
    for lead in leads:
        files[lead.file].append(lead)
    in_order = (sorted(own, key=lambda lead: (lead.line, lead.id)) for own in files.values())
    return [tuple(own[start : start + size]) for own in in_order for start in range(0, len(own), size)]
