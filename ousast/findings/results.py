"""Reads a target's crashes and leads as findings, and sorts them by their status and by the user's decisions."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from ousast import formats
from ousast.errors import UsageError
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.decisions import Decisions
from ousast.findings.finding import Finding
from ousast.findings.leads import Leads, load_lead_runs
from ousast.runners.measured import LeadRun
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.storage import Database
from ousast.workspace import Target

_SHORTEST_PREFIX = 4
_BASELINE_FILE = "baseline.json"
_INTERNAL_FIELDS = ("epoch", "sanitizers", "code", "basis", "offset", "definition")


class Baseline(NamedTuple):
    """The ids of the open findings before and after a target's latest Run. They tell new findings from known ones."""

    run: str | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None
    """The ids of the findings that were open when the Run ended, or None until then."""

    @classmethod
    def load(cls, target: Target) -> "Baseline":
        try:
            return cls(**formats.load(target.folder / _BASELINE_FILE, formats.BASELINE))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def begin(self, run: str, open_ids: Iterable[str]) -> "Baseline":
        """Return the baseline of a Run that starts now. A resumed Run keeps the baseline that it had."""
        if run == self.run:
            return self._replace(after=None)
        return Baseline(run, tuple(open_ids if self.after is None else self.after))

    def save(self, target: Target) -> None:
        formats.save(target.folder / _BASELINE_FILE, formats.BASELINE, self._asdict())


class Changes(NamedTuple):
    """The ids of the findings that are new in the latest Run, that were known before it, and that it found fixed."""

    new: list[str]
    known: list[str]
    fixed: list[str]

    def __str__(self) -> str:
        return ", ".join(f"{len(ids)} {name}" for name, ids in self._asdict().items())


class Results:
    """A target's findings, leads and rejected crashes at one moment, with the user's decisions applied."""

    def __init__(
        self, target: Target, board: Database, scope: Set[str] | None = None, before: Sequence[str] | None = None
    ) -> None:
        """`scope` limits the listed leads to those with these ids. Leads that are open findings are always listed.

        `before` has the ids of the findings that are not new. By default, they are those from before the latest Run.
        """
        self.target = target
        self.scope = scope
        self.crashes = Crashes(target, board)
        self.decisions = Decisions(target, board).in_force()
        self._leads = Leads(board)
        self._before = before

    @cached_property
    def open_findings(self) -> list[Finding]:
        """The findings that count as bugs, the most severe first. Within a severity, crashes come before leads."""
        crashes = [Finding.of_crash(crash) for crash in self._crashes if crash.is_finding]
        leads = self._leads.all() if self.decisions else self._leads.all(LeadStatus.REVIEWED)
        reviewed = [finding for finding in map(self._of_lead, leads) if finding.status is LeadStatus.REVIEWED]
        return sorted(self._undismissed([*crashes, *reviewed]), key=lambda finding: finding.severity.rank)

    @property
    def count(self) -> str:
        """The number of open findings as text. It starts with ≥ if some leads are unjudged, since they may be bugs."""
        return f"≥{len(self.open_findings)}" if self.unjudged else str(len(self.open_findings))

    @cached_property
    def unjudged(self) -> list[Finding]:
        return self._listed(LeadStatus.UNREVIEWED, LeadStatus.UNDECIDED)

    @property
    def dropped(self) -> list[Finding]:
        return self._listed(LeadStatus.DROPPED)

    @property
    def cleared(self) -> list[Finding]:
        return self._listed(LeadStatus.CLEARED)

    @property
    def rejected_crashes(self) -> list[Finding]:
        return self._undismissed(self._crashes_with(FindingStatus.REJECTED))

    @property
    def denials_of_service(self) -> list[Finding]:
        return [finding for finding in self.rejected_crashes if finding.denial_of_service]

    @property
    def fixed(self) -> list[Finding]:
        return [*self._crashes_with(FindingStatus.FIXED), *self._listed(LeadStatus.FIXED)]

    @property
    def dismissed(self) -> list[Finding]:
        return list(filter(self._is_dismissed, self.everything())) if self.decisions else []

    @cached_property
    def lead_runs(self) -> dict[str, LeadRun]:
        return load_lead_runs(self.target)

    @cached_property
    def before(self) -> Sequence[str]:
        return Baseline.load(self.target).before if self._before is None else self._before

    @cached_property
    def changes(self) -> Changes:
        before = set(self.before)
        return Changes(
            new=[finding.id for finding in self.open_findings if finding.id not in before],
            known=[finding.id for finding in self.open_findings if finding.id in before],
            fixed=[finding.id for finding in self.fixed if finding.id in before],
        )

    def everything(self) -> list[Finding]:
        """Return every crash and every lead, whatever its status."""
        return [*map(Finding.of_crash, self._crashes), *map(self._of_lead, self._leads.all())]

    def leads(self, *statuses: LeadStatus) -> list[Lead]:
        """Return the leads in scope that have one of these statuses, except those that the user has decided on."""
        leads = (lead for lead in self._leads.all(*statuses) if lead.id not in self.decisions)
        return [lead for lead in leads if self.scope is None or lead.id in self.scope]

    def with_id(self, wanted: str) -> Finding:
        """Return the finding whose id starts with `wanted`. Raise UsageError unless exactly one does."""
        prefix = wanted.strip().lower()
        matches = [finding for finding in self.everything() if finding.id.startswith(prefix)]
        if len(matches) == 1 and len(prefix) >= _SHORTEST_PREFIX:
            return matches[0]
        problem = "Give more of the id than" if matches else "No finding or lead has the id"
        raise UsageError(f"{problem} `{wanted}`. `ousast findings` lists them.")

    def fields_of(self, finding: Finding) -> dict[str, object]:
        """Return the finding as `--json` shows it."""
        fields: dict[str, object] = {}
        if crash := finding.crash:
            folder, rate = crash.folder_in(self.target), crash.rate and round(crash.rate.share, 3)
            fields = crash._asdict() | {"rate": rate, "caveat": crash.caveat, "input": str(folder / "input")}
            if crash.reason:
                fields["denial_of_service"] = crash.denial_of_service
            else:
                del fields["reason"]
                fields |= {"cwe": finding.cwe, "severity": finding.severity, "bundle": str(folder)}
        if lead := finding.lead:
            run = self.lead_runs.get(lead.id)
            fields = lead._asdict() | {
                "status": finding.status,
                "execution": run and run.outcome,
                "execution_why": (run and run.why) or None,
                "citations": [citation._asdict() for citation in lead.citations],
                "frames": [lead.function],
                "bundle": None,
            }
        if decision := self.decisions.get(finding.id):
            fields |= {"decision": "accepted" if decision.accepted else "dismissed", "decision_why": decision.why}
        return {name: value for name, value in fields.items() if name not in _INTERNAL_FIELDS}

    def as_json(self) -> dict[str, object]:
        sections = {
            "findings": self.open_findings,
            "rejected": self.rejected_crashes,
            "fixed": self.fixed,
            "leads": self.unjudged,
            "dropped": self.dropped,
            "cleared": self.cleared,
            "dismissed": self.dismissed,
        }
        listed = {name: list(map(self.fields_of, findings)) for name, findings in sections.items()}
        return {**listed, "since_last_run": self.changes._asdict()}

    @cached_property
    def _crashes(self) -> list[FiledCrash]:
        return self.crashes.all()

    def _crashes_with(self, status: FindingStatus) -> list[Finding]:
        return [Finding.of_crash(crash) for crash in self._crashes if crash.status is status]

    def _listed(self, *statuses: LeadStatus) -> list[Finding]:
        return list(map(Finding.of_lead, self.leads(*statuses)))

    def _of_lead(self, lead: Lead) -> Finding:
        """Return the lead as a finding. A lead that the user has accepted counts as reviewed, unless it is proven."""
        finding, decision = Finding.of_lead(lead), self.decisions.get(lead.id)
        if decision and decision.accepted and lead.status is not LeadStatus.PROVEN:
            return finding._replace(status=LeadStatus.REVIEWED)
        return finding

    def _is_dismissed(self, finding: Finding) -> bool:
        return finding.id in self.decisions and not self.decisions[finding.id].accepted

    def _undismissed(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if not self._is_dismissed(finding)]
