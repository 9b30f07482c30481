"""A lead together with its place in today's source."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from ousast.findings.decisions import own_code
from ousast.findings.leads import Lead
from ousast.source import access
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.storage import digest
from ousast.workspace import Target


class Case(NamedTuple):
    lead: Lead
    function: Function
    question: str

    @property
    def content(self) -> str:
        """Work on a case is paid for again only when this changes: with its function, or one that it calls."""
        return digest(self.lead.id, self.lead.code, self.lead.basis)


class Tree:
    """The target as the review asks about it, with each file read once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.index = Index(target)
        self.lines = cache(partial(access.lines, target.source))
        self._own_lines = cache(partial(access.own_lines, target.source))

    def code(self, function: Function) -> str:
        """Return the function's own text, by which a lead is known. It is not masked for a model."""
        return own_code(self._own_lines(function.file), function, self.index)

    def basis(self, function: Function) -> str:
        return digest(*sorted(map(self.code, self.index.callees(function))))[:16]


Batch = tuple[Case, ...]


def batches(cases: Sequence[Case], size: int) -> list[Batch]:
    """By file, the file of the best case first. They do not depend on what is done, so a resumed Run has the same."""
    files = defaultdict(list)
    for case in cases:
        files[case.lead.file].append(case)
    in_order = (sorted(own, key=lambda case: (case.lead.line, case.lead.id)) for own in files.values())
    return [tuple(own[start : start + size]) for own in in_order for start in range(0, len(own), size)]
