"""Finds and ranks all the leads of a tree: injections, and web routes that lack their neighbours' access check."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ousast.source import access
from ousast.source.caps import clip
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.entries import cached, routes
from ousast.source.leads.injection import injections
from ousast.source.leads.lead import EVIDENCE_WIDTH, Lead, LeadStatus, best_first
from ousast.source.polyglot.program import Program
from ousast.weaknesses import BY_RULE
from ousast.workspace import Target

_EACH_REPEAT, _MOST_REPEATS = 0.9, 6
# A route is suspect if at least two other routes of its file share a guard, and half of the others are guarded.
# A route that has some other guard is suspect only if four fifths of the others have the usual guard.
_FEWEST_GUARDED, _SMALLEST_SHARE, _SHARE_FOR_A_SECOND_GUARD = 2, 0.5, 0.8
_CHANGING, _FETCHING = 55, 35  # The highest scores of a route that changes something, and of a route that only reads.
_HAS_ANOTHER_GUARD = 0.5
_CHANGES = re.compile(r"(?i)\b(post|put|patch)\b|delete|remove|destroy|update|create|edit|upload|save")
_OPEN_TO_ALL = re.compile(
    r"(?i)log_?(in|out)|sign_?(in|up|out)|register|health|\bping|robots|favicon|static|public|callback|oauth|forgot"
    r"|reset|\bindex$|\bhome|about|version|^\w+ / "
)


def find_leads(target: Target, index: Index) -> list[Lead]:
    """Return a lead for each suspect function and weakness, as of the index's last refresh, the best first."""
    stored = (Lead(*row) for row in cached(target, index, "candidates", lambda: _search(target, index)))
    return [
        lead._replace(status=LeadStatus.UNREVIEWED, citations=(), definition=Function(*lead.definition))
        for lead in stored
    ]


def _search(target: Target, index: Index) -> list[Lead]:
    leads = best_first([*injections(index.program), *_unguarded(index.program)])
    readable = {file for file in {lead.file for lead in leads} if access.own_lines(target.source, file)}
    return best_first(_spread(lead for lead in leads if lead.file in readable))


def _spread(leads: Iterable[Lead]) -> Iterator[Lead]:
    """Lower the scores of repeated leads of one kind in one file. They tend to be alike, and would crowd others out."""
    seen: Counter[tuple[str, str]] = Counter()
    for lead in leads:
        repeats = min(seen[lead.file, lead.kind], _MOST_REPEATS)
        yield lead._replace(score=round(lead.score * _EACH_REPEAT**repeats, 1))
        seen[lead.file, lead.kind] += 1


class _Handler(NamedTuple):
    function: Function
    route: str
    guards: list[str]


def _unguarded(program: Program) -> Iterator[Lead]:
    """Yield a lead for each web route that lacks the access check which most routes in the same file have."""
    by_file: dict[str, list[_Handler]] = defaultdict(list)
    for ref, own in routes(program).items():
        guards = sorted({guard for _, route in own for guard in route.guards})
        for file, route in dict(own).items():
            by_file[file].append(_Handler(program.function(ref), f"{route.method} {route.path}".strip(), guards))
    for siblings in by_file.values():
        for usual, having in Counter(guard for handler in siblings for guard in handler.guards).most_common(1):
            if having >= _FEWEST_GUARDED:
                yield from _lacking(siblings, usual, having)


def _lacking(siblings: list[_Handler], usual: str, having: int) -> Iterator[Lead]:
    others, guarded = len(siblings) - 1, sum(bool(handler.guards) for handler in siblings)
    for function, route, guards in siblings:
        share, title = (having if guards else guarded) / others, f"{route} {function.name}"
        needed = _SHARE_FOR_A_SECOND_GUARD if guards else _SMALLEST_SHARE
        if usual not in guards and share >= needed and not _OPEN_TO_ALL.search(title):
            score = (_CHANGING if _CHANGES.search(title) else _FETCHING) * share * (_HAS_ANOTHER_GUARD if guards else 1)
            evidence = clip(f"{route} lacks `{usual}`, which {having} of {others} sibling routes have", EVIDENCE_WIDTH)
            yield Lead.at(function, function.first_line, BY_RULE["access"], evidence, round(score, 1), "route")
