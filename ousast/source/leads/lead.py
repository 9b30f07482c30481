"""A lead is a place in the source where a weakness is suspected."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from ousast.source.facts import Function
from ousast.source.tree import C_FAMILY
from ousast.storage import digest
from ousast.text import harmless
from ousast.weaknesses import OTHER_WEAKNESS, Weakness

EVIDENCE_WIDTH = 200


class LeadStatus(StrEnum):
    UNREVIEWED = "unreviewed"
    DROPPED = "dropped"
    """A first, quick review judged the lead plainly safe."""
    UNDECIDED = "undecided"
    """The models have cast all their votes, but no two agree that the lead is a bug or that it is safe."""
    CLEARED = "cleared"
    """Two votes by models call the lead safe."""
    REVIEWED = "reviewed"
    """Two votes by models call the lead a bug, which makes it a finding."""
    PROVEN = "proven"
    """A testcase showed the bug. `Lead.why` holds the id of the confirmed finding, which reports list instead."""
    FIXED = "fixed"
    """The lead was a finding, but the dangerous call is no longer in the code."""


class Citation(NamedTuple):
    file: str
    line: int
    quote: str


class Lead(NamedTuple):
    """A place where a bug is suspected. It gets its `id` from `review.gathering`, and its `status` from the review."""

    id: str
    """The id stays the same when the function is edited or its file is renamed."""
    kind: str
    cwe: str
    severity: str
    function: str
    file: str
    line: int
    offset: int
    """The number of lines from the start of the function to `line`."""
    evidence: str
    """One short line that says why the place is suspected. It is safe to print."""
    origin: str
    """How the lead was found.

    `sink` is a dangerous call, `caller` is a caller of the function with that call, and `route` is a web route without
    an access check. `sarif:NAME` is a result of the scanner NAME.
    """
    score: float
    """The higher the score, the sooner the lead is reviewed. A high score is no proof of a bug."""
    code: str = ""
    """A digest of the function's text."""
    basis: str = ""
    """A digest of the text of the functions that this function calls."""
    status: LeadStatus = LeadStatus.UNREVIEWED
    why: str = ""
    citations: tuple[Citation, ...] = ()
    votes: str = ""
    found_by: str | None = None
    run: str | None = None
    definition: Function = Function("", "", 0, 0, False)
    """The function as it is in the current source. This is not stored, so it is blank in a lead from the database."""

    @classmethod
    def at(cls, function: Function, line: int, weakness: Weakness, evidence: str, score: float, origin: str) -> "Lead":
        """Return a new lead, which has no id yet."""
        kind, cwe, severity = str(weakness.name), f"CWE-{weakness.cwe}", weakness.severity.value
        place = function.name, function.file, line, line - function.first_line
        return cls("", kind, cwe, severity, *place, evidence, origin, score, definition=function)

    @property
    def content(self) -> str:
        """The key under which model reviews of this lead are cached. It changes with the function and its callees."""
        return digest(self.id, self.code, self.basis)

    @property
    def is_from_scanner(self) -> bool:
        return self.origin.startswith("sarif")

    @property
    def needs_sanitizer(self) -> bool:
        """Whether this is another scanner's result of an unknown kind in C or C++. Those are best judged by running."""
        return self.kind == OTHER_WEAKNESS and self.file.endswith(C_FAMILY)

    @property
    def place(self) -> str:
        return f"{self.function} ({harmless(self.file)}:{self.line})"

    @property
    def title(self) -> str:
        return f"{self.kind} in {self.place}"


def best_first(leads: Iterable[Lead]) -> list[Lead]:
    """Return the highest-scoring lead for each function and weakness, best first. Ties break the same way each time."""
    best: dict[tuple[Function, str], Lead] = {}
    for lead in sorted(leads, key=lambda lead: (-lead.score, lead.file, lead.line, lead.kind, lead.evidence)):
        best.setdefault((lead.definition, lead.kind), lead)
    return list(best.values())
