"""Runs inputs on any runner and remembers the verdicts, so that no input is run twice on the same build."""

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple

from ousast.board import open_board
from ousast.errors import CannotRun, UsageError
from ousast.findings.confirm import Confirmer
from ousast.findings.crashes import Crashes
from ousast.findings.filing import Finder
from ousast.findings.sampling import first_crash
from ousast.findings.verdict import Verdict, VerdictKind, verdict_on, with_reach
from ousast.runners.harness import Harness
from ousast.runners.opening import open_runner
from ousast.runners.rate import tries_for
from ousast.runners.registry import main_runner
from ousast.runners.runner import Runner, Trace, Trial
from ousast.sandbox.local import Sandbox
from ousast.settings.target import advice, load_settings
from ousast.source.facts import Function
from ousast.storage import digest
from ousast.text import Say
from ousast.workspace import Target

_SHOWN_NOTES = 8


class ProbeRequest(NamedTuple):
    finder: Finder
    harness: str | None = None
    want: str | None = None
    confirm: bool = False
    may_launch: bool = True
    """Whether inputs may be run. If False, only the stored verdicts of earlier runs are returned."""
    card: str | None = None
    """The id of the card that the probe is for. It goes into the log."""
    watch: str | None = None
    """A function whose entry is recorded when `want` is None, so that `reaches` can later say whether it ran."""


class _Answer(NamedTuple):
    verdict: Verdict
    hits: bytes


@contextmanager
def open_probes(
    target: Target,
    sandbox: Sandbox,
    say: Say,
    *,
    runner: str | None = None,
    needs_harness: bool = True,
    changed: Collection[Function] = (),
) -> Iterator["ProbeService"]:
    """Build the target for the named runner, or else for the tree's main one, and yield a service that probes it.

    A build without harnesses is an error, unless `needs_harness` is False, as for a caller that can add a driver.
    """
    settings = load_settings(target)
    with open_runner(runner or main_runner(target, settings), target, settings, sandbox, say, changed) as opened:
        if needs_harness and not opened.harnesses:
            raise nothing_to_run(opened)
        probes = ProbeService(opened)
        probes.confirmer.recheck(hangs=False)
        yield probes


def nothing_to_run(runner: Runner) -> CannotRun:
    cause = "The tree has no program, libFuzzer driver or public function that input could be given to."
    return CannotRun("\n".join([cause, *runner.notes[:_SHOWN_NOTES], advice(runner.target)]))


def service_for(services: Sequence["ProbeService"], harness: str | None, file: str = "") -> "ProbeService":
    """Return the probe service whose runner covers `file` and has `harness`. If none does both, `file` counts more."""

    def fit(probes: ProbeService) -> tuple[bool, bool]:
        return probes.runner.covers(file), any(one.name == harness for one in probes.runner.harnesses)

    return max(services, key=fit)


class ProbeService:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.target = runner.target
        self.board = open_board(self.target)
        self.crashes = Crashes(self.target, self.board)
        self.confirmer = Confirmer(runner, self.crashes)
        self.make_room: Callable[[], AbstractContextManager[None]] = nullcontext
        """A context manager that frees the processors while a probe runs, since someone is waiting for its result."""

    def in_service(self) -> list[Harness]:
        """Return the harnesses, without the drivers that were judged to misuse the API."""
        return [harness for harness in self.runner.harnesses if not self.confirmer.misuse(harness)]

    def probe(self, inputs: Sequence[bytes], request: ProbeRequest) -> list[Verdict]:
        harnesses = self.runner.choose(request.harness)
        measure = self.runner.reach_meter(request.want, harnesses) if request.want else None
        answers = {data: self._recall(data, harnesses, request) for data in inputs}
        fresh = [data for data, known in answers.items() if not known and request.may_launch]
        for data, trials in zip(fresh, self._run(fresh, harnesses, request), strict=True):
            answers[data] = self._judge(data, trials, harnesses, request)

        verdicts = []
        for data in inputs:
            verdict = self._worst([answer.verdict for answer in answers[data]] or [Verdict(VerdictKind.BUDGET)])
            verdict = verdict._replace(reached=None)
            if measure and answers[data]:
                verdict = with_reach(verdict, measure(data, self._traces(answers[data], request)))
            verdicts.append(verdict)
            answers[data] = [_Answer(known._replace(repeat=True), hits) for known, hits in answers[data]]
        self._log(inputs, verdicts, request)
        return verdicts

    def reaches(self, aim: str, inputs: Sequence[bytes], request: ProbeRequest) -> bool:
        """Return whether any of these inputs, which were probed with this request, got to a function or FILE:LINE."""
        harnesses = self.runner.choose(request.harness)
        with suppress(UsageError):  # That code may be gone.
            measure = self.runner.reach_meter(aim, harnesses)
            known = {data: self._remembered(data, harnesses, request) for data in inputs}
            reaches = [measure(data, self._traces(answers, request)) for data, answers in known.items() if answers]
            return any(reach.reached or reach.is_likely for reach in reaches)
        return False

    def _watched(self, request: ProbeRequest) -> str | None:
        return self.runner.watchable(request.want or request.watch)

    def _key(self, data: bytes, request: ProbeRequest) -> str:
        """Return the key under which an input's verdicts are stored.

        It includes the watched function, since a run records only whether that one function was entered.
        """
        return digest(data, self._watched(request) or "")

    def _traces(self, answers: Sequence[_Answer], request: ProbeRequest) -> list[Trace]:
        watched = self._watched(request)
        return [Trace(str(one.harness), hits, one.frames, watched, one.reached) for one, hits in answers]

    def _run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness], request: ProbeRequest) -> list[list[Trial]]:
        finder = request.finder
        with self.make_room():
            first_runs = self.runner.run(inputs, harnesses, watch=self._watched(request), is_ours=finder.is_ours)
            results = [list(map(self._retried_if_unsteady, trials)) for trials in first_runs]
        self.runner.learn_from(results, in_audit=bool(finder.run) and not finder.is_ours)
        return results

    def _retried_if_unsteady(self, trial: Trial) -> Trial:
        """Run an input again if it ran clean, but belongs to a finding that crashes in only some runs."""
        for entry in self.crashes.unsteady() if trial.is_clean else ():
            stored = self.crashes.folder(entry) / "input"
            if entry.harness == trial.harness.name and stored.exists() and stored.read_bytes() == trial.data:
                return first_crash(self.runner, trial.data, trial.harness, tries_for(entry.rate)) or trial
        return trial

    def _remembered(self, data: bytes, harnesses: Sequence[Harness], request: ProbeRequest) -> list[_Answer]:
        """Return the stored results of this input on these harnesses, or an empty list if any has not tried it."""
        query = "SELECT harness, verdict, hits FROM tried WHERE epoch = ? AND input = ?"
        rows = {name: rest for name, *rest in self.board.rows(query, self.confirmer.epoch, self._key(data, request))}
        answers = []
        for fields, hits in (rows[harness.name] for harness in harnesses if harness.name in rows):
            verdict = Verdict(*json.loads(fields))
            verdict = verdict._replace(verdict=VerdictKind(verdict.verdict), repeat=True)
            answers.append(_Answer(verdict, zlib.decompress(hits)))
        return answers if len(answers) == len(harnesses) or _all_of(harnesses) in rows else []

    def _recall(self, data: bytes, harnesses: Sequence[Harness], request: ProbeRequest) -> list[_Answer]:
        """Return the input's stored results, or an empty list if it has to be run again.

        It has to if it crashed through a driver since judged faulty, or if its crash is to be confirmed and is not
        filed.
        """
        answers = self._remembered(data, harnesses, request)
        crashes = [answer.verdict for answer in answers if answer.verdict.verdict is VerdictKind.CRASH]
        if crashes and self.confirmer.misuse(harnesses[0]):
            return []
        filed = (
            self.confirmer.is_known(str(one.signature), str(one.kind), one.access, harnesses[0]) for one in crashes
        )
        return [] if request.confirm and not all(filed) else answers

    def _judge(
        self, data: bytes, trials: Sequence[Trial], harnesses: Sequence[Harness], request: ProbeRequest
    ) -> list[_Answer]:
        answers = []
        confirmed: set[tuple[str, str, str | None]] = set()
        for first_run in trials:
            trial = self.confirmer.judge(first_run, request.finder)
            crash = trial.crash
            fault = (crash.signature, crash.kind, crash.access) if crash and not crash.reason else None
            if request.confirm and fault and fault not in confirmed:
                trial = self.confirmer.confirm(trial, request.finder)
                if trial.crash and not trial.crash.reason:
                    confirmed.add(fault)
            answers.append(_Answer(verdict_on(trial), first_run.hits))
        epoch, key = self.confirmer.epoch, self._key(data, request)
        rows = [
            (epoch, key, verdict.harness, json.dumps(verdict), zlib.compress(hits, 1))
            for verdict, hits in answers
            if verdict.verdict is not VerdictKind.ERROR
        ]
        if len(rows) == len(trials) < len(harnesses):
            rows.append((epoch, key, _all_of(harnesses), "", b""))
        self.board.many("INSERT OR REPLACE INTO tried VALUES (?, ?, ?, ?, ?)", rows)
        return answers

    def _worst(self, verdicts: Sequence[Verdict]) -> Verdict:
        """Return the most serious of one input's verdicts.

        Its `signature` is replaced by the finding's id. The two differ if the faulty function has been renamed.
        """
        verdict = max(verdicts, key=_gravity)
        if verdict.verdict is VerdictKind.CLEAN and len(verdicts) > 1:
            return verdict._replace(harness=None)
        if not verdict.signature:
            return verdict
        entry = self.confirmer.open_entry(verdict.signature)
        verdict = verdict._replace(signature=self.crashes.id_for(verdict.signature))
        return verdict._replace(bundle=str(self.crashes.folder(entry))) if entry else verdict

    def _log(self, inputs: Sequence[bytes], verdicts: Sequence[Verdict], request: ProbeRequest) -> None:
        asker = (request.finder.name, request.card)
        rows = [
            (verdict.verdict, repr(data[:40]), verdict.harness, verdict.function or verdict.closest, *asker)
            for data, verdict in zip(inputs, verdicts, strict=True)
            if not verdict.repeat and verdict.verdict is not VerdictKind.BUDGET
        ]
        self.board.many("INSERT INTO probes VALUES (?, ?, ?, ?, ?, ?)", rows)


def _gravity(verdict: Verdict) -> tuple[int, bool]:
    return -list(VerdictKind).index(verdict.verdict), verdict.verdict is VerdictKind.CRASH and verdict.access == "WRITE"


def _all_of(harnesses: Sequence[Harness]) -> str:
    """Return the key of a marker row in the `tried` table, which says that an input was given to all these harnesses.

    The row is needed when a hang has left some of the harnesses without a result of their own.
    """
    return digest(*(harness.name for harness in harnesses))
