"""The one type in which reports, `fix`, `ask` and the user's decisions see a crash or a lead."""

from typing import NamedTuple

from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.weaknesses import Severity


class Finding(NamedTuple):
    """A finding is a weakness at a place, with a status and its evidence: exactly one of `crash` and `lead`.

    Rejected crashes and open leads have this type too. `Results` says which findings count as bugs.
    """

    id: str
    status: FindingStatus | LeadStatus
    kind: str
    cwe: str
    severity: Severity
    function: str | None
    file: str
    line: int
    """If a crash's stack names no place in the source, `line` is 0 and `file` is an empty string."""
    place: str
    crash: FiledCrash | None = None
    """The evidence of a finding that was run. The crash's folder holds the reproducer."""
    lead: Lead | None = None
    """The evidence of a finding that was only read: why the place is suspected, and the votes."""

    @classmethod
    def of_crash(cls, crash: FiledCrash) -> "Finding":
        place = crash.function, crash.file or "", crash.line or 0, crash.place
        return cls(crash.id, crash.status, crash.kind, crash.cwe, crash.severity, *place, crash=crash)

    @classmethod
    def of_lead(cls, lead: Lead) -> "Finding":
        place = lead.function, lead.file, lead.line, lead.place
        return cls(lead.id, lead.status, lead.kind, lead.cwe, Severity(lead.severity), *place, lead=lead)

    @property
    def what(self) -> str:
        """The kind, followed by READ or WRITE for a bad memory access."""
        return f"{self.kind} {self.crash.access}" if self.crash and self.crash.access else self.kind

    @property
    def title(self) -> str:
        return f"{self.what} in {self.place}"

    @property
    def is_fixed(self) -> bool:
        return self.status in (FindingStatus.FIXED, LeadStatus.FIXED)

    @property
    def denial_of_service(self) -> bool:
        """Whether this is a rejected crash, such as a hang, that still lets an input stop the program."""
        return bool(self.crash and self.crash.denial_of_service)
