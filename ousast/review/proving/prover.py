"""Proves leads by running them, and keeps those that are proven out of the review."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ousast.errors import Cancelled, CannotRun
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.filing import PROVER, Finder
from ousast.findings.leads import Leads, Standing
from ousast.findings.probes import ProbeRequest, ProbeService, open_probes
from ousast.findings.verdict import Verdict, VerdictKind
from ousast.review.case import Case, Tree
from ousast.review.proving import explaining, searching
from ousast.review.proving.entry_points import EntryPoint, has_oracle, language_of, objectives
from ousast.runners import registry
from ousast.runners.measured import LeadOutcome, LeadRun, Measured
from ousast.runners.oracles.markers import MARKER
from ousast.runners.testcases.marker_search import MarkerResult, MarkerSearch
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runs.units import Units
from ousast.sandbox.local import Sandbox
from ousast.source.facts import last_component
from ousast.storage import Database

HUNTER = "hunter"

_MOST_NOTES = 5


class ProverContext(NamedTuple):
    board: Database
    sandbox: Sandbox
    workers: Sandbox
    """The marker search runs here, which may be on a cluster."""
    held: ExitStack
    run: str
    ending: threading.Event
    say: Callable[[str], None]


class Prover:
    def __init__(self, tree: Tree, cases: Sequence[Case], context: ProverContext) -> None:
        self.notes: list[str] = []
        self.tree = tree
        self._cases = [case for case in cases if language_of(case)]
        self._context = context
        self._crashes = Crashes(tree.target, context.board)
        self._services: dict[str, ProbeService] = {}
        self._searches: dict[str, searching.CachedSearch] = {}
        self._runnable: set[Case] = set()
        self._runs: dict[Case, LeadRun] = {}
        self._shown: dict[Case, str] = {}
        """The finding that a testcase gave when it went in through the case's own function."""
        self._lock = threading.Lock()

    def try_markers(self, cases: Sequence[Case]) -> bool:
        """Whether there was time for all of them."""
        is_done = True
        self._runs |= dict.fromkeys(cases, explaining.OUT_OF_TIME)
        for language in filter(has_oracle, registry.LANGUAGES):
            own = [case for case in cases if language_of(case) == language]
            try:
                # Opening a probe service also finds out which of its findings are fixed.
                if own or any(entry.harness == language for entry in self._crashes.all()):
                    is_done &= self._search(language, own)
            except Cancelled:
                return False
            except CannotRun as error:
                self.notes.append(f"No {language} lead was tried by running it. {error}")
                self._runs |= dict.fromkeys(own, explaining.cannot_run(self.tree, language, str(error)))
        if self._runnable:
            runs = [run.outcome for run in self.lead_runs([case for case in cases if language_of(case)]).values()]
            executed = runs.count(LeadOutcome.RAN_CLEAN)
            self._context.say(f"Executed {executed} of {len(runs)} leads, and proved {len(self.proven())}")
        return is_done

    def lead_runs(self, cases: Sequence[Case]) -> dict[str, LeadRun]:
        """Whether each lead's own line ran, by the lead's id. A proven lead has run, and is no exception here."""
        hunted = (case for search in self._searches.values() for case in search.run_by_hunts(cases))
        runs = self._runs | dict.fromkeys([*self.proven(), *hunted], LeadRun(LeadOutcome.RAN_CLEAN))
        traced = LeadRun(LeadOutcome.TRACED_ONLY)
        return {case.lead.id: runs.get(case, explaining.NOT_TRIED) if language_of(case) else traced for case in cases}

    def measured(self) -> Measured:
        """The lines that ran in Python and Node, in this audit or in an earlier one of the same code."""
        return {file: lines for one in self._services.values() for file, lines in one.runner.lines_run().items()}

    def can_run(self, case: Case) -> bool:
        return case in self._runnable

    def probe(self, testcase: str, cases: Sequence[Case]) -> tuple[Verdict, list[Case]]:
        """For a hunt, whose cases are of one file. It gives those of them that this testcase proves."""
        language = next(filter(None, map(language_of, cases)))
        (verdict,) = self._confirm(language, [testcase], HUNTER)
        unrun = [case for case in cases if self._runs.get(case, explaining.NOT_TRIED).outcome is LeadOutcome.NEVER_RAN]
        if unrun and MARKER in testcase and verdict.verdict is VerdictKind.CLEAN:
            self._searches[language].follow(testcase, unrun)
        return verdict, [case for case in cases if verdict.verdict is VerdictKind.CRASH and _is_about(verdict, case)]

    def proven(self) -> dict[Case, FiledCrash]:
        """By whoever ran them, `probe` on the command line too."""
        findings = [entry for entry in self._crashes.all() if entry.status is FindingStatus.CONFIRMED]
        pairs = ((case, entry) for case in self._cases for entry in findings)
        return {case: entry for case, entry in pairs if _is_about(entry, case) or self._shown.get(case) == entry.id}

    def record(self) -> None:
        proven = self.proven().items()
        Leads(self._context.board).save(case.lead._replace(standing=Standing.PROVEN, why=by.id) for case, by in proven)

    def _search(self, language: str, cases: Sequence[Case]) -> bool:
        target, context = self.tree.target, self._context
        planned = list(objectives(self.tree, cases))
        context.sandbox.check()
        opening = open_probes(target, context.sandbox, context.say, runner=language)
        runner = self._services.setdefault(language, context.held.enter_context(opening)).runner
        assert isinstance(runner, TestcaseRunner)
        search = self._searches[language] = searching.CachedSearch(
            MarkerSearch(runner.executor, context.workers), Units.of(target)
        )
        outcomes = search.outcomes(planned, context.ending.is_set)
        tried = defaultdict(list)
        for objective in planned:
            outcome = outcomes.get(objective.id)
            if outcome and outcome.proofs and context.ending.is_set():
                outcome = None  # There is no time to confirm what it found, so it must not pass for clean.
            if not (outcome and outcome.problem):
                self._runnable.update(objective.cases)
                self._take(language, objective, outcome.proofs if outcome else ())
            for case in objective.cases:
                tried[case].append((objective, outcome))
        self._runs |= {case: explaining.explain(self.tree, case, tried[case]) for case in cases}
        self._note_unloadable(planned, outcomes)
        if left := sum(objective.id not in outcomes for objective in planned):
            self.notes.append(f"Time ran out with {left} {language} entry points untried. The next audit goes on.")
        return not (left or context.ending.is_set())

    def _note_unloadable(self, planned: Sequence[EntryPoint], outcomes: Mapping[str, MarkerResult]) -> None:
        by_cause: dict[str, dict[str, LeadRun]] = defaultdict(dict)
        for objective in planned:
            if problem := outcomes.get(objective.id, MarkerResult()).problem:
                run = explaining.not_loaded(self.tree, objective.file, problem)
                if run.outcome is LeadOutcome.NEVER_RAN:
                    by_cause[problem.error][objective.file] = run
        self.notes += [_note(*runs.values()) for runs in by_cause.values()][:_MOST_NOTES]

    def _take(self, language: str, objective: EntryPoint, proofs: Sequence[str]) -> None:
        for verdict in self._confirm(language, proofs, PROVER):
            for case in objective.cases:
                if (verdict.verdict, verdict.kind, objective.entry) == (
                    VerdictKind.CRASH,
                    case.lead.kind,
                    case.function,
                ):
                    self._shown[case] = str(verdict.signature)

    def _confirm(self, language: str, testcases: Sequence[str], finder: str) -> list[Verdict]:
        request = ProbeRequest(Finder(finder, self._context.run), confirm=True)
        with self._lock:
            return self._services[language].probe([one.encode(errors="replace") for one in testcases], request)


def _is_about(proof: FiledCrash | Verdict, case: Case) -> bool:
    """Its sink lies in the case's function, or the case is of a caller that it came through."""
    function = case.function
    holds_sink = proof.file == function.file and function.first_line <= (proof.line or 0) <= function.last_line
    came_through = case.lead.origin == "caller" and last_component(function.name) in proof.frames[1:]
    return proof.kind == case.lead.kind and (holds_sink or came_through)


def _note(first: LeadRun, *others: LeadRun) -> str:
    more = f", and so it is with {len(others)} more" if others else ""
    return f"Leads were not tried by running them, since {first.why}{more}. {first.advice}"
