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
    """Triage judged the lead plainly safe."""
    UNDECIDED = "undecided"
    """All the votes are in, and no two agree on bug or safe."""
    CLEARED = "cleared"
    """Two votes call the lead safe."""
    REVIEWED = "reviewed"
    """Two votes call the lead a bug, which makes it a finding."""
    PROVEN = "proven"
    """A testcase showed the bug. Reports list the confirmed finding whose id is in `why`, and not the lead."""
    FIXED = "fixed"
    """The lead was a finding, and its sink is gone."""


class Citation(NamedTuple):
    file: str
    line: int
    quote: str


class Lead(NamedTuple):
    """The search and SARIF files give leads, `review.gathering` gives them ids, and the review gives them a status."""

    id: str
    """The id outlasts edits to the function, and a renaming of its file."""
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
    """One of `sink`, `caller` (of a function that holds a sink), `route`, or `sarif:` and a scanner's name."""
    score: float
    """The higher the score, the sooner the lead is reviewed. It proves nothing."""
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
    """The function in today's source. It is not stored, so a lead that was read from the board has an empty one."""

    @classmethod
    def at(cls, function: Function, line: int, weakness: Weakness, evidence: str, score: float, origin: str) -> "Lead":
        """Return a new lead, which has no id yet."""
        kind, cwe, severity = str(weakness.name), f"CWE-{weakness.cwe}", weakness.severity.value
        place = function.name, function.file, line, line - function.first_line
        return cls("", kind, cwe, severity, *place, evidence, origin, score, definition=function)

    @property
    def content(self) -> str:
        """The key of paid work on this lead. It changes when the function or one of its callees does."""
        return digest(self.id, self.code, self.basis)

    @property
    def is_from_scanner(self) -> bool:
        return self.origin.startswith("sarif")

    @property
    def needs_sanitizer(self) -> bool:
        """Whether this is a scanner's result of an unknown kind in C or C++, which running the code judges best."""
        return self.kind == OTHER_WEAKNESS and self.file.endswith(C_FAMILY)

    @property
    def place(self) -> str:
        return f"{self.function} ({harmless(self.file)}:{self.line})"

    @property
    def title(self) -> str:
        return f"{self.kind} in {self.place}"


def best_first(leads: Iterable[Lead]) -> list[Lead]:
    """Return the best lead for each function and weakness, in an order that is the same on every run."""
    best: dict[tuple[Function, str], Lead] = {}
    for lead in sorted(leads, key=lambda lead: (-lead.score, lead.file, lead.line, lead.kind, lead.evidence)):
        best.setdefault((lead.definition, lead.kind), lead)
    return list(best.values())
