"""The state of an audit at one moment, from which its progress line, its journal and its summary are made."""

from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from ousast.findings.results import Results
from ousast.models.billing import Ceiling
from ousast.models.ledger import Spend
from ousast.report.examination import Examination
from ousast.sandbox.cluster.tally import Tally
from ousast.workspace import Target


class HarnessState(NamedTuple):
    name: str
    entry: str
    edges: int
    executions: int


class AuditState(NamedTuple):
    run: str
    target: Target
    stage: str
    stop_reason: str | None
    elapsed: float
    wall: float
    harnesses: list[HarnessState]
    edges: int | None
    """The number of edges covered in C and C++, or None if nothing was built."""
    results: Results
    cards: dict[str, int]
    notes: list[str]
    """Sentences on what went wrong along the way."""
    spend: Spend
    ceiling: Ceiling | None
    details: Sequence[str] = ()
    """Notes that only --json shows. The text summary covers the same facts in its list of unexamined code."""
    cluster: Tally | None = None
    sessions: Mapping[str, int] = {}
    """How many agent sessions ended in each way. This and the fields below are filled in when the audit ends."""
    gaps: Sequence[str] = ()
    """Sentences on what was asked for and left undone."""
    page: Path | None = None
    examination: Examination = Examination()
    counted: Set[str] | None = None
    """With --since, the ids of the findings that the change is to blame for."""

    @property
    def coverage(self) -> str:
        return f"{self.edges:,} edges, {sum(harness.executions for harness in self.harnesses):,} executions"

    @property
    def bill(self) -> str:
        if not self.ceiling:
            return "no model, $0"
        mark = "~" if self.spend.estimated else ""
        usd = "unpriced" if self.spend.usd is None else f"{mark}${self.spend.usd:.4f}"
        tokens = f"{mark}{self.spend.tokens:,}"
        usd += "" if self.ceiling.usd is None else f" of ${_plain(self.ceiling.usd)}"
        tokens += "" if self.ceiling.tokens is None else f" of {self.ceiling.tokens:,}"
        calls = "" if self.ceiling.calls is None else f", {self.spend.calls:,} of {self.ceiling.calls:,} calls"
        return f"{usd}, {tokens} tokens{calls}"

    def as_json(self) -> dict[str, object]:
        return {
            "run": self.run,
            "stop_reason": self.stop_reason,
            **self.results.as_json(),
            "harnesses": [harness._asdict() for harness in self.harnesses],
            "cluster": self.cluster and vars(self.cluster),
            "cards": self.cards,
            "sessions": self.sessions,
            "notes": [*self.notes, *self.details, *self.examination.notes()],
            **self.examination.as_json(),
            "new_with_change": None if self.counted is None else sorted(self.counted),
            "unexamined": self.gaps,
            "report": self.page,
            "usd": self.spend.usd,
            "tokens": self.spend.tokens,
            "estimated": self.spend.estimated,
        }


def _plain(number: float) -> str:
    """Return the number with no exponent and no trailing zeros, such as 5 or 0.00001."""
    return f"{Decimal(f'{number:.12g}'):f}"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
