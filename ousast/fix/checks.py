"""The types that all the gates, or checks of a patch, share: their names, their results and the bug to be fixed."""

from contextlib import closing
from enum import StrEnum
from typing import NamedTuple

from ousast.board import open_board
from ousast.errors import CannotRun, UsageError
from ousast.findings.crashes import FindingStatus
from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.runners.rate import tries_for
from ousast.source.leads.lead import LeadStatus
from ousast.workspace import Target


class Gate(StrEnum):
    """A gate is a test that a patch must pass. The gates run in this order, the cheapest first."""

    APPLIES = "applies"
    COMPILES = "compiles"
    REPRODUCER = "reproducer"
    BEHAVIOUR = "behaviour"
    TESTS = "tests"
    VARIANTS = "variants"
    ADVERSARY = "adversary"
    JUDGE = "judge"


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Check(NamedTuple):
    """A check is the result of one gate for one patch."""

    gate: Gate
    outcome: CheckResult
    detail: str

    def __str__(self) -> str:
        return f"{self.outcome:<8} {self.gate:<11} {self.detail}"


class Refuted(Exception):
    """A gate raises this when the patch fails it."""


class Unchecked(Exception):
    """A gate raises this when it cannot run, which says nothing about the patch."""


class Bug(NamedTuple):
    """A bug is the finding that is to be fixed, with what the gates need in order to recognise its crash."""

    finding: Finding
    reproducer: bytes | None
    """The input that shows the crash. It is None for a lead that was only reviewed and never reproduced."""
    known: frozenset[str]
    """The signatures of the target's unfixed crashes. A signature is a hash that identifies one bug."""
    signature: str
    """The signature that the bug's crash has now. It differs from the filed one if the faulty line was edited."""

    @classmethod
    def load(cls, target: Target, wanted: str) -> "Bug":
        """Load the finding whose id starts with `wanted`. For a proven lead, load the crash that proves it instead."""
        with closing(open_board(target)) as board:
            results = Results(target, board)
            finding = results.with_id(wanted)
            if finding.lead and finding.status is LeadStatus.PROVEN:
                finding = results.with_id(finding.lead.why)
            unfixed = (crash for crash in results.crashes.all() if crash.status is not FindingStatus.FIXED)
            known = frozenset(crash.signature for crash in unfixed)
        if not finding.crash:
            return cls(finding, None, known, finding.id)
        if finding.is_fixed:
            raise UsageError(f"{finding.id} is fixed already.")
        if not (stored := finding.crash.folder_in(target) / "input").is_file():
            raise CannotRun(f"The reproducer {stored} is gone. Run the audit again.")
        return cls(finding, stored.read_bytes(), known, finding.crash.signature)

    @property
    def tries(self) -> int:
        """How many times to run the reproducer. A fault that shows in only some runs needs more than one."""
        return tries_for(self.finding.crash.rate) if self.finding.crash else 1


def quoted(data: bytes, most: int = 120) -> str:
    """Return the start of an input as a quoted string, with escapes for bytes that are not printable."""
    start = repr(data[:most]).removeprefix("b")
    return f"{start} (the first {most} of {len(data):,} bytes)" if len(data) > most else start
