"""Proves leads by running them, so that no model has to vote on them."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ousast.errors import Cancelled, CannotRun
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.filing import PROVER, Finder
from ousast.findings.leads import Leads
from ousast.findings.probes import ProbeRequest, ProbeService, open_probes
from ousast.findings.verdict import Verdict, VerdictKind
from ousast.review.proving import explaining
from ousast.review.proving.entry_points import CachedSearch, EntryPoint, entry_points, has_oracle, language_of
from ousast.review.tree import Tree
from ousast.runners import registry
from ousast.runners.measured import LeadOutcome, LeadRun, Measured
from ousast.runners.oracles.markers import MARKER
from ousast.runners.testcases.marker_search import MarkerResult, MarkerSearch
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runs.units import Units
from ousast.sandbox.local import Sandbox
from ousast.source.facts import last_component
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.storage import Database
from ousast.text import Say

HUNTER = "hunter"

_MOST_NOTES = 5


class ProverContext(NamedTuple):
    board: Database
    sandbox: Sandbox
    workers: Sandbox
    """The sandbox in which entry points are tried with marked input. It may be on a cluster."""
    held: ExitStack
    run: str
    ending: threading.Event
    say: Say


class Prover:
    def __init__(self, tree: Tree, leads: Sequence[Lead], context: ProverContext) -> None:
        self.notes: list[str] = []
        self.tree = tree
        self._leads = [lead for lead in leads if language_of(lead)]
        self._context = context
        self._crashes = Crashes(tree.target, context.board)
        self._services: dict[str, ProbeService] = {}
        self._searches: dict[str, CachedSearch] = {}
        self._runnable: set[Lead] = set()
        self._runs: dict[Lead, LeadRun] = {}
        self._shown: dict[Lead, str] = {}
        """For a lead whose own function was called with marked input, the id of the finding that this gave."""
        self._lock = threading.Lock()

    def try_markers(self, leads: Sequence[Lead]) -> bool:
        """Try to prove these leads by running them with marked input. Return whether there was time for all."""
        is_done = True
        self._runs |= dict.fromkeys(leads, explaining.OUT_OF_TIME)
        for language in filter(has_oracle, registry.LANGUAGES):
            own = [lead for lead in leads if language_of(lead) == language]
            try:
                # Opening a probe service also finds out which of its findings are fixed.
                if own or any(crash.harness == language for crash in self._crashes.all()):
                    is_done &= self._search(language, own)
            except Cancelled:
                return False
            except CannotRun as error:
                self.notes.append(f"No {language} lead was tried by running it. {error}")
                self._runs |= dict.fromkeys(own, explaining.cannot_run(self.tree, language, str(error)))
        if self._runnable:
            runs = [run.outcome for run in self.lead_runs([lead for lead in leads if language_of(lead)]).values()]
            executed = runs.count(LeadOutcome.RAN_CLEAN)
            self._context.say(f"Executed {executed} of {len(runs)} leads, and proved {len(self.proven())}")
        return is_done

    def lead_runs(self, leads: Sequence[Lead]) -> dict[str, LeadRun]:
        """Return whether each lead's own line ran, by the lead's id. A proven lead counts as run."""
        hunted = (lead for search in self._searches.values() for lead in search.run_by_hunts(leads))
        runs = self._runs | dict.fromkeys([*self.proven(), *hunted], LeadRun(LeadOutcome.RAN_CLEAN))
        traced = LeadRun(LeadOutcome.TRACED_ONLY)
        return {lead.id: runs.get(lead, explaining.NOT_TRIED) if language_of(lead) else traced for lead in leads}

    def measured(self) -> Measured:
        """Return the lines that ran in Python and Node, in this audit or an earlier one of the same code."""
        runners = (service.runner for service in self._services.values())
        return {file: lines for runner in runners for file, lines in runner.lines_run().items()}

    def can_run(self, lead: Lead) -> bool:
        return lead in self._runnable

    def probe(self, testcase: str, leads: Sequence[Lead]) -> tuple[Verdict, list[Lead]]:
        """Run a reviewing model's testcase. Return the verdict, and which of `leads`, all from one file, it proves."""
        language = next(filter(None, map(language_of, leads)))
        (verdict,) = self._confirm(language, [testcase], HUNTER)
        unrun = [lead for lead in leads if self._runs.get(lead, explaining.NOT_TRIED).outcome is LeadOutcome.NEVER_RAN]
        if unrun and MARKER in testcase and verdict.verdict is VerdictKind.CLEAN:
            self._searches[language].follow(testcase, unrun)
        return verdict, [lead for lead in leads if verdict.verdict is VerdictKind.CRASH and _is_about(verdict, lead)]

    def proven(self) -> dict[Lead, FiledCrash]:
        """Return the confirmed crash that proves each proven lead, whoever found it, even a user with `probe`."""
        findings = [crash for crash in self._crashes.all() if crash.status is FindingStatus.CONFIRMED]
        pairs = ((lead, crash) for lead in self._leads for crash in findings)
        return {lead: crash for lead, crash in pairs if _is_about(crash, lead) or self._shown.get(lead) == crash.id}

    def record(self) -> None:
        """Mark the proven leads as such in the target's database."""
        proven = self.proven().items()
        Leads(self._context.board).save(lead._replace(status=LeadStatus.PROVEN, why=by.id) for lead, by in proven)

    def _search(self, language: str, leads: Sequence[Lead]) -> bool:
        target, context = self.tree.target, self._context
        planned = list(entry_points(self.tree, leads))
        context.sandbox.check()
        opening = open_probes(target, context.sandbox, context.say, runner=language)
        runner = self._services.setdefault(language, context.held.enter_context(opening)).runner
        assert isinstance(runner, TestcaseRunner)
        search = self._searches[language] = CachedSearch(
            MarkerSearch(runner.executor, context.workers), Units.of(target)
        )
        outcomes = search.outcomes(planned, context.ending.is_set)
        tried = defaultdict(list)
        for entry_point in planned:
            outcome = outcomes.get(entry_point.id)
            if outcome and outcome.proofs and context.ending.is_set():
                outcome = None  # There is no time to confirm what it found, so it must not pass for clean.
            if not (outcome and outcome.problem):
                self._runnable.update(entry_point.leads)
                self._file_proofs(language, entry_point, outcome.proofs if outcome else ())
            for lead in entry_point.leads:
                tried[lead].append((entry_point, outcome))
        self._runs |= {lead: explaining.explain(self.tree, lead, tried[lead]) for lead in leads}
        self._note_unloadable(planned, outcomes)
        if left := sum(entry_point.id not in outcomes for entry_point in planned):
            self.notes.append(f"Time ran out with {left} {language} entry points untried. The next audit goes on.")
        return not (left or context.ending.is_set())

    def _note_unloadable(self, planned: Sequence[EntryPoint], outcomes: Mapping[str, MarkerResult]) -> None:
        by_cause: dict[str, dict[str, LeadRun]] = defaultdict(dict)
        for entry_point in planned:
            if problem := outcomes.get(entry_point.id, MarkerResult()).problem:
                run = explaining.not_loaded(self.tree, entry_point.file, problem)
                if run.outcome is LeadOutcome.NEVER_RAN:
                    by_cause[problem.error][entry_point.file] = run
        self.notes += [_note(*runs.values()) for runs in by_cause.values()][:_MOST_NOTES]

    def _file_proofs(self, language: str, entry_point: EntryPoint, proofs: Sequence[str]) -> None:
        own = [lead for lead in entry_point.leads if lead.definition == entry_point.entry]
        for verdict in self._confirm(language, proofs, PROVER):
            if verdict.verdict is VerdictKind.CRASH:
                self._shown |= {lead: str(verdict.signature) for lead in own if lead.kind == verdict.kind}

    def _confirm(self, language: str, testcases: Sequence[str], finder: str) -> list[Verdict]:
        request = ProbeRequest(Finder(finder, self._context.run), confirm=True)
        with self._lock:
            return self._services[language].probe([one.encode(errors="replace") for one in testcases], request)


def _is_about(proof: FiledCrash | Verdict, lead: Lead) -> bool:
    """Return whether a crash proves the lead.

    It must be of the lead's kind, and its dangerous call must be in the lead's function. For a lead about a caller, it
    is enough that the lead's function is on the stack.
    """
    function = lead.definition
    holds_sink = proof.file == function.file and function.first_line <= (proof.line or 0) <= function.last_line
    came_through = lead.origin == "caller" and last_component(function.name) in proof.frames[1:]
    return proof.kind == lead.kind and (holds_sink or came_through)


def _note(first: LeadRun, *others: LeadRun) -> str:
    more = f", and so it is with {len(others)} more" if others else ""
    return f"Leads were not tried by running them, since {first.why}{more}. {first.advice}"
