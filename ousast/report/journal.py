"""Stores a Run's progress in a journal file, so that any process can report on it, and lists what it left undone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.errors import UsageError
from ousast.findings.results import Baseline, Results
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.ledger import runs_folder
from ousast.report.examination import Examination
from ousast.report.state import HarnessState, clock
from ousast.report.summary import STOPS
from ousast.runs.attribution import Attribution, attribution
from ousast.runs.task import TaskStatus
from ousast.source.leads.lead import LeadStatus
from ousast.storage import Database
from ousast.workspace import Target

_FILE = "journal.json"
_CUT_SHORT = {
    "running": "is still under way",
    "killed": "was killed",
    "error": "ended in an error",
    "interrupted": "was interrupted",
    "provider": "was cut short by a failing provider",
}
_BUILDING = ("build", ModelJob.RECIPE, "fuzz")
_NEED_A_BUILD = (*_BUILDING, ModelJob.AGENTS, ModelJob.VERIFY)


class ProgressSample(NamedTuple):
    seconds: float
    edges: int | None
    tokens: int
    usd: float | None


class Journal(NamedTuple):
    since: str | None
    scope: list[str] | None
    """With --since, the ids of the leads that the Run is about."""
    bill: str
    harnesses: list[HarnessState]
    notes: list[str]
    samples: list[ProgressSample]
    target: str | None = None
    before: Sequence[str] | None = None
    """The ids of the findings that were open before the Run."""
    examination: Examination | None = None
    """What the audit did and did not examine, or None until the Run has ended."""

    @classmethod
    def load(cls, run_folder: Path) -> "Journal | None":
        try:
            stored = cls(**formats.load(run_folder / _FILE, formats.JOURNAL))
            return stored._replace(
                harnesses=list(map(HarnessState._make, stored.harnesses)),
                samples=list(map(ProgressSample._make, stored.samples)),
                examination=stored.examination and Examination.restored(stored.examination),
            )
        except (OSError, ValueError, TypeError):
            return None

    def save(self, run_folder: Path) -> None:
        formats.save(run_folder / _FILE, formats.JOURNAL, self._asdict())


class LatestRun(NamedTuple):
    """The input of every report: a target's results, with the journal and the bill of one of its audits."""

    results: Results
    journal: Journal | None = None
    attribution: Attribution | None = None
    """The Run's spend by Task and model. Like `journal`, it is None if there was no audit or its folder is gone."""

    @classmethod
    def load(cls, target: Target, board: Database, run: str | None = None) -> "LatestRun":
        """Return the Run with that id, or else the target's latest."""
        run = run or Baseline.load(target).run
        if not (run and (journal := Journal.load(runs_folder(target.workspace) / run))):
            return cls(Results(target, board))
        results = Results(target, board, None if journal.scope is None else set(journal.scope), journal.before)
        try:
            return cls(results, journal, attribution(target.workspace, run))
        except UsageError:
            return cls(results)

    @property
    def examination(self) -> Examination | None:
        return self.journal.examination if self.journal else None

    @property
    def headline(self) -> str:
        if not (self.journal and self.attribution):
            return "No journal of an audit is kept."
        run, status = self.attribution["run"], self.attribution["status"]
        took = clock(self.journal.samples[-1].seconds)
        if status in _CUT_SHORT:
            return f"Run {run} {_CUT_SHORT[status]} after {took}."
        return f"Run {run} ended after {took}: {STOPS[status]}."

    def gaps(self) -> Iterator[str]:
        """Yield a sentence on each thing that the audit should have examined and did not.

        The sentences may contain text from the audited tree, so escape them before they are shown.
        """
        if examination := self.examination:
            yield from filter(None, [examination.failure])
            yield from (gap.what for gap in examination.gaps)
        yield from self.other_gaps()

    def other_gaps(self) -> Iterator[str]:
        """Yield a sentence on each piece of unfinished work, such as a Task that was cut short or unreviewed leads.

        Unlike code that did not run, these cannot be excused by a setting.
        """
        if not (self.journal and self.attribution):
            yield "Without the journal of an audit, nothing says what was examined."
            return
        if (status := self.attribution["status"]) in _CUT_SHORT:
            yield f"The run {_CUT_SHORT[status]}."
        tasks = {task["task"]: task["status"] for task in self.attribution["tasks"]}
        if self.examination:  # The obstacles say what did not build, and a setting may accept those.
            has_no_build = tasks.get("build") == TaskStatus.FAILED and not self.journal.harnesses
            explained = [name for name in _BUILDING if tasks.get(name) == TaskStatus.FAILED]
            for name in (*explained, *(_NEED_A_BUILD if has_no_build else ())):
                tasks.pop(name, None)
        if undone := [f"{name} ({state})" for name, state in tasks.items() if state != TaskStatus.DONE]:
            yield f"Tasks not done: {', '.join(undone)}."
        harnesses = self.journal.harnesses
        if tasks.get("fuzz") == TaskStatus.DONE and harnesses and not any(harness.executions for harness in harnesses):
            yield "No harness was fuzzed."
        if not tasks.keys().isdisjoint(PASSES):
            waiting = self.results.leads(LeadStatus.UNREVIEWED)
            if count := sum(not (lead.needs_sanitizer and ModelJob.AGENTS in tasks) for lead in waiting):
                yield f"Leads left unreviewed: {count}."
            if undecided := self.results.leads(LeadStatus.UNDECIDED):
                yield f"Leads that the model left undecided: {len(undecided)}. Settle each with `accept` or `dismiss`."
