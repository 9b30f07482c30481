"""Proves leads by running them, and keeps those that are proven out of the review."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ousast.board.crashes import Crashes, Entry, Status
from ousast.board.leads import Leads, Standing
from ousast.board.probes import Request
from ousast.board.runner_probes import RunnerProbes, open_runner_probes
from ousast.board.triage import Finder
from ousast.board.verdict import Outcome, Verdict
from ousast.errors import Cancelled, CannotRun
from ousast.plane.units import Units
from ousast.probe.oracles import Language
from ousast.probe.runners.staging import ADVICE
from ousast.review.case import Case, Tree
from ousast.review.proving import scouting
from ousast.review.proving.objectives import Objective, language_of, objectives
from ousast.sandbox.local import Sandbox
from ousast.source.facts import last_component
from ousast.storage import Database

HUNTER = "hunter"

_MOST_NOTES = 5
_FOR_WINDOWS = ("needs msvcrt", "needs winreg", "needs _winapi")


class ProverContext(NamedTuple):
    board: Database
    sandbox: Sandbox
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
        self._services: dict[Language, RunnerProbes] = {}
        self._runnable: set[Case] = set()
        self._executed: set[Case] = set()
        self._shown: dict[Case, str] = {}
        """The finding that a testcase gave when it went in through the case's own function."""
        self._lock = threading.Lock()

    def try_markers(self, cases: Sequence[Case]) -> bool:
        """Whether there was time for all of them."""
        is_done = True
        for language in ("python", "node"):
            own = [case for case in cases if language_of(case) == language]
            try:
                # Opening a probe service also finds out which of its findings are fixed.
                if own or any(entry.harness == language for entry in self._crashes.all()):
                    is_done &= self._scout(language, list(objectives(self.tree, own)))
            except Cancelled:
                return False
            except CannotRun as error:
                self.notes.append(f"No {language} lead was tried by running it. {error}")
        if self._runnable:
            tried = sum(language_of(case) is not None for case in cases)
            self._context.say(f"Executed {len(self._executed)} of {tried} leads, and proved {len(self.proven())}")
        return is_done

    def can_run(self, case: Case) -> bool:
        return case in self._runnable

    def probe(self, testcase: str, cases: Sequence[Case]) -> tuple[Verdict, list[Case]]:
        """For a hunt, whose cases are of one file. It gives those of them that this testcase proves."""
        language = next(filter(None, map(language_of, cases)))
        (verdict,) = self._confirm(language, [testcase], HUNTER)
        return verdict, [case for case in cases if verdict.verdict is Outcome.CRASH and _is_about(verdict, case)]

    def proven(self) -> dict[Case, Entry]:
        """By whoever ran them, `probe` on the command line too."""
        findings = [entry for entry in self._crashes.all() if entry.status is Status.CONFIRMED]
        pairs = ((case, entry) for case in self._cases for entry in findings)
        return {case: entry for case, entry in pairs if _is_about(entry, case) or self._shown.get(case) == entry.id}

    def record(self) -> None:
        proven = self.proven().items()
        Leads(self._context.board).save(case.lead._replace(standing=Standing.PROVEN, why=by.id) for case, by in proven)

    def _scout(self, language: Language, planned: Sequence[Objective]) -> bool:
        target, context = self.tree.target, self._context
        context.sandbox.check()
        opening = open_runner_probes(target, context.sandbox, context.say, language)
        prober = self._services.setdefault(language, context.held.enter_context(opening)).prober
        scouts = scouting.Scouting(language, prober.runner, prober.stage, context.sandbox, Units.of(target))
        outcomes = scouts.outcomes(planned, context.ending.is_set)
        problems = defaultdict(list)
        for objective in planned:
            outcome = outcomes.get(objective.id, scouting.Outcome())
            if outcome.problem:
                problems[outcome.problem].append(objective.entry.file)
            elif not context.ending.is_set():
                self._take(language, objective, outcome)
        self.notes += [_note(*one) for one in problems.items() if one[0] not in _FOR_WINDOWS][:_MOST_NOTES]
        if left := sum(objective.id not in outcomes for objective in planned):
            self.notes.append(f"Time ran out with {left} {language} entry points untried. The next audit goes on.")
        return not (left or context.ending.is_set())

    def _take(self, language: Language, objective: Objective, outcome: scouting.Outcome) -> None:
        self._runnable.update(objective.cases)
        for case in objective.cases:
            lines = range(case.function.first_line, case.function.last_line + 1)
            if any(file == case.lead.file and line in lines for file, line in outcome.ran):
                self._executed.add(case)
        for verdict in self._confirm(language, outcome.proofs, scouting.TASK):
            for case in objective.cases:
                if (verdict.verdict, verdict.kind, objective.entry) == (Outcome.CRASH, case.lead.kind, case.function):
                    self._shown[case] = str(verdict.signature)

    def _confirm(self, language: Language, testcases: Sequence[str], finder: str) -> list[Verdict]:
        request = Request(Finder(finder, self._context.run), confirm=True)
        with self._lock:
            return self._services[language].probe([one.encode(errors="replace") for one in testcases], request)


def _is_about(proof: Entry | Verdict, case: Case) -> bool:
    """Its sink lies in the case's function, or the case is of a caller that it came through."""
    function = case.function
    holds_sink = proof.file == function.file and function.first_line <= (proof.line or 0) <= function.last_line
    came_through = case.lead.origin == "caller" and last_component(function.name) in proof.frames[1:]
    return proof.kind == case.lead.kind and (holds_sink or came_through)


def _note(problem: str, files: Sequence[str]) -> str:
    others = len(set(files)) - 1
    where = files[0] + f" (and {others} more)" * bool(others)
    return f"Leads were not tried by running them: loading {where} {problem}. {ADVICE}"
