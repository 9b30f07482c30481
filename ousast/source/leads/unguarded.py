"""Candidates where a route lacks the guard that its siblings have. Siblings are declared in one file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ousast.source.caps import clip
from ousast.source.facts import Function
from ousast.source.leads.candidate import EVIDENCE_WIDTH, Candidate, Family
from ousast.source.leads.entries import routes
from ousast.source.polyglot.program import Program

_FEWEST_GUARDED, _SMALLEST_SHARE, _SHARE_FOR_A_SECOND_GUARD = 2, 0.5, 0.8
_CHANGING, _FETCHING, _HAS_ANOTHER_GUARD = 55, 35, 0.5
_CHANGES = re.compile(r"(?i)\b(post|put|patch)\b|delete|remove|destroy|update|create|edit|upload|save")
_OPEN_TO_ALL = re.compile(
    r"(?i)log_?(in|out)|sign_?(in|up|out)|register|health|\bping|robots|favicon|static|public|callback|oauth|forgot"
    r"|reset|\bindex$|\bhome|about|version|^\w+ / "
)


class _Handler(NamedTuple):
    function: Function
    route: str
    guards: list[str]


def unguarded(program: Program) -> Iterator[Candidate]:
    by_file: dict[str, list[_Handler]] = defaultdict(list)
    for ref, own in routes(program).items():
        guards = sorted({guard for _, route in own for guard in route.guards})
        for file, route in dict(own).items():
            by_file[file].append(_Handler(program.function(ref), f"{route.method} {route.path}".strip(), guards))
    for siblings in by_file.values():
        for usual, having in Counter(guard for one in siblings for guard in one.guards).most_common(1):
            if having >= _FEWEST_GUARDED:
                yield from _lacking(siblings, usual, having)


def _lacking(siblings: list[_Handler], usual: str, having: int) -> Iterator[Candidate]:
    others, guarded = len(siblings) - 1, sum(bool(one.guards) for one in siblings)
    for function, route, guards in siblings:
        share, title = (having if guards else guarded) / others, f"{route} {function.name}"
        needed = _SHARE_FOR_A_SECOND_GUARD if guards else _SMALLEST_SHARE
        if usual not in guards and share >= needed and not _OPEN_TO_ALL.search(title):
            score = (_CHANGING if _CHANGES.search(title) else _FETCHING) * share * (_HAS_ANOTHER_GUARD if guards else 1)
            evidence = clip(f"{route} lacks `{usual}`, which {having} of {others} sibling routes have", EVIDENCE_WIDTH)
            yield Candidate(function, function.first_line, Family.ACCESS, evidence, round(score, 1), "route")
