"""All that is known about a target at one moment: crashes and leads, as the user's decisions leave them."""

from collections.abc import Sequence, Set
from functools import cached_property
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.findings import lead_runs
from ousast.findings.baseline import Baseline
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.decisions import Decisions
from ousast.findings.grading import Severity
from ousast.findings.leads import Lead, Leads, Standing
from ousast.runners.measured import LeadRun
from ousast.storage import Database
from ousast.workspace import Target

Item = FiledCrash | Lead

_UNJUDGED = (Standing.UNREVIEWED, Standing.UNDECIDED)
_SHORTEST_PREFIX = 4


class Changes(NamedTuple):
    """The ids of findings, by how they compare with the Run before the latest."""

    new: list[str]
    known: list[str]
    fixed: list[str]

    def __str__(self) -> str:
        return ", ".join(f"{len(ids)} {name}" for name, ids in self._asdict().items())


class Results:
    def __init__(
        self, target: Target, board: Database, scope: Set[str] | None = None, before: Sequence[str] | None = None
    ) -> None:
        """Leads whose ids are not in `scope` are listed only if they are findings.

        `before` has the ids of the findings that are not new. By default, those stood before the latest Run.
        """
        self._before = before
        self.target = target
        self.crashes = Crashes(target, board)
        self.decisions = Decisions(target, board).standing()
        self._leads = Leads(board)
        self.scope = scope

    @cached_property
    def findings(self) -> list[Item]:
        """The most severe first, and of those the ones that were shown by running them."""
        crashes = [entry for entry in self._entries if entry.is_finding and not self._is_dismissed(entry)]
        leads = self._leads.all() if self.decisions else self._leads.all(Standing.REVIEWED)
        voted = [lead for lead in leads if self._is_finding(lead)]
        return sorted([*crashes, *voted], key=lambda item: list(Severity).index(Severity(item.severity)))

    @property
    def count(self) -> str:
        """Of the findings. More may hide among the leads that no one has judged."""
        return f"≥{len(self.findings)}" if self.unjudged else str(len(self.findings))

    @cached_property
    def unjudged(self) -> list[Lead]:
        return self.leads(*_UNJUDGED)

    @property
    def rejected(self) -> list[FiledCrash]:
        return [
            entry for entry in self._entries if entry.status is FindingStatus.REJECTED and not self._is_dismissed(entry)
        ]

    @property
    def fixed(self) -> list[Item]:
        return [*(entry for entry in self._entries if entry.status is FindingStatus.FIXED), *self.leads(Standing.FIXED)]

    @property
    def dismissed(self) -> list[Item]:
        return [item for item in self._everything() if self._is_dismissed(item)] if self.decisions else []

    @cached_property
    def lead_runs(self) -> dict[str, LeadRun]:
        return lead_runs.load(self.target)

    @cached_property
    def before(self) -> Sequence[str]:
        return Baseline.load(self.target).before if self._before is None else self._before

    @cached_property
    def changes(self) -> Changes:
        before = set(self.before)
        return Changes(
            new=[item.id for item in self.findings if item.id not in before],
            known=[item.id for item in self.findings if item.id in before],
            fixed=[item.id for item in self.fixed if item.id in before],
        )

    def status(self, item: Item) -> str:
        if isinstance(item, FiledCrash):
            return item.status
        return Standing.REVIEWED if self._is_finding(item) else item.standing

    def leads(self, *standings: Standing) -> list[Lead]:
        leads = (lead for lead in self._leads.all(*standings) if lead.id not in self.decisions)
        return [lead for lead in leads if self.scope is None or lead.id in self.scope]

    def find(self, wanted: str) -> Item:
        """By its id, or the start of it."""
        prefix = wanted.strip().lower()
        matches = [item for item in self._everything() if item.id.startswith(prefix)]
        if len(matches) == 1 and len(prefix) >= _SHORTEST_PREFIX:
            return matches[0]
        problem = "Give more of the id than" if matches else "No finding or lead has the id"
        raise UsageError(f"{problem} `{wanted}`. `ousast findings` lists them.")

    def describe(self, item: Item) -> dict[str, object]:
        """As `--json` shows it."""
        fields = self.crashes.describe(item) if isinstance(item, FiledCrash) else self._describe_lead(item)
        if decision := self.decisions.get(item.id):
            fields |= {"decision": "accepted" if decision.accepted else "dismissed", "decision_why": decision.why}
        return fields

    def as_json(self) -> dict[str, object]:
        sections: dict[str, Sequence[Item]] = {
            "findings": self.findings,
            "rejected": self.rejected,
            "fixed": self.fixed,
            "leads": self.unjudged,
            "dropped": self.leads(Standing.DROPPED),
            "cleared": self.leads(Standing.CLEARED),
            "dismissed": self.dismissed,
        }
        listed = {name: list(map(self.describe, items)) for name, items in sections.items()}
        return {**listed, "since_last_run": self.changes._asdict()}

    @cached_property
    def _entries(self) -> list[FiledCrash]:
        return self.crashes.all()

    def _everything(self) -> list[Item]:
        return [*self._entries, *self._leads.all()]

    def _is_dismissed(self, item: Item) -> bool:
        return item.id in self.decisions and not self.decisions[item.id].accepted

    def _is_finding(self, lead: Lead) -> bool:
        if lead.standing is Standing.PROVEN:
            return False
        decision = self.decisions.get(lead.id)
        return decision.accepted if decision else lead.standing is Standing.REVIEWED

    def _describe_lead(self, lead: Lead) -> dict[str, object]:
        fields = lead._asdict()
        for internal in ("standing", "code", "basis", "offset"):
            del fields[internal]
        run = self.lead_runs.get(lead.id)
        return fields | {
            "status": self.status(lead),
            "execution": run and run.outcome,
            "execution_why": (run and run.why) or None,
            "citations": [citation._asdict() for citation in lead.citations],
            "frames": [lead.function],
            "bundle": None,
        }
