"""Probing with a memory: the same input on the same build is never run twice."""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

from ousast.board import open_board
from ousast.cards.cards import Card
from ousast.cards.closing import Closings
from ousast.errors import UsageError
from ousast.findings.confirm import Confirmer, Finder
from ousast.findings.crashes import Crashes
from ousast.findings.verdict import Verdict, VerdictKind, verdict_on
from ousast.runners.native.build.cache import Say
from ousast.runners.native.build.manifest import Harness
from ousast.runners.native.runner import Runner, Trial
from ousast.runners.testcases.detection import language_for
from ousast.sandbox.local import Sandbox
from ousast.settings.target import load_settings
from ousast.storage import digest
from ousast.workspace import Target


class ProbeRequest(NamedTuple):
    finder: Finder
    harness: str | None = None
    want: str | None = None
    confirm: bool = False
    may_launch: bool = True
    card: Card | None = None


class ProbeAnswer(NamedTuple):
    verdict: Verdict
    hits: bytes


Gauge = Callable[[Verdict, bytes, Sequence[ProbeAnswer]], Verdict]
"""Adds to the verdict on an input whether it reached what was wanted."""


def open_probes(
    target: Target, sandbox: Sandbox, say: Say, *, language: str | None = None, may_be_bare: bool = False
) -> AbstractContextManager["ProbeService"]:
    """`language` names a runner, for a tree that has several. Each kind of probe service loads only its own code."""
    if language := language or language_for(target, load_settings(target)):
        from ousast.findings.runner_probes import open_runner_probes

        return open_runner_probes(target, sandbox, say, language)
    from ousast.findings.native_probes import open_native_probes

    return open_native_probes(target, sandbox, say, may_be_bare=may_be_bare)


class ProbeService(ABC):
    def __init__(self, target: Target, runner: Runner) -> None:
        self.target = target
        self.runner = runner
        self.board = open_board(target)
        self.crashes = Crashes(target, self.board)
        self.confirmer = Confirmer(target, runner, self.crashes)
        self.make_room: Callable[[], AbstractContextManager[None]] = nullcontext
        """Frees the processors for a probe that someone is waiting for."""

    def edges_covered(self) -> int:
        return 0

    def probe(self, inputs: Sequence[bytes], request: ProbeRequest) -> list[Verdict]:
        harnesses = self.runner.choose(request.harness)
        measure = self._gauge(request.want, harnesses) if request.want else None
        answers = {data: self._recall(data, harnesses, request) for data in inputs}
        fresh = [data for data, known in answers.items() if not known and request.may_launch]
        for data, trials in zip(fresh, self._run(fresh, harnesses, request), strict=True):
            answers[data] = self._settle(data, trials, harnesses, request)
        verdicts = []
        for data in inputs:
            verdict = self._foremost([answer.verdict for answer in answers[data]] or [Verdict(VerdictKind.BUDGET)])
            verdict = verdict._replace(reached=None)
            verdicts.append(measure(verdict, data, answers[data]) if measure and answers[data] else verdict)
            answers[data] = [ProbeAnswer(known._replace(repeat=True), hits) for known, hits in answers[data]]
        self._log(inputs, verdicts, request)
        if card := request.card:
            is_measured = request.want == card.aim and any(one.reached is not None for one in verdicts)
            if any(one.reached for one in verdicts) if is_measured else self._reaches_card(answers, request):
                Closings(self.board).note_reached(card)
        return verdicts

    @abstractmethod
    def _run(
        self, inputs: Sequence[bytes], harnesses: Sequence[Harness], request: ProbeRequest
    ) -> list[list[Trial]]: ...

    @abstractmethod
    def _gauge(self, want: str, harnesses: Sequence[Harness]) -> Gauge: ...

    def _key(self, data: bytes, request: ProbeRequest) -> str:
        return digest(data)

    def _reaches_card(self, answers: Mapping[bytes, Sequence[ProbeAnswer]], request: ProbeRequest) -> bool:
        assert request.card
        with suppress(UsageError):  # The card's code may be gone.
            measure = self._gauge(request.card.aim, self.runner.choose(request.harness))
            verdicts = [measure(known[0].verdict, data, known) for data, known in answers.items() if known]
            return any(verdict.reached for verdict in verdicts)
        return False

    def _recall(self, data: bytes, harnesses: Sequence[Harness], request: ProbeRequest) -> list[ProbeAnswer]:
        key = self._key(data, request)
        query = "SELECT harness, verdict, hits FROM tried WHERE epoch = ? AND input = ?"
        rows = {name: rest for name, *rest in self.board.rows(query, self.confirmer.epoch, key)}
        answers = []
        for fields, hits in (rows[harness.name] for harness in harnesses if harness.name in rows):
            verdict = Verdict(*json.loads(fields))
            answers.append(
                ProbeAnswer(verdict._replace(verdict=VerdictKind(verdict.verdict), repeat=True), zlib.decompress(hits))
            )
        crashes = [answer.verdict for answer in answers if answer.verdict.verdict is VerdictKind.CRASH]
        if crashes and self.confirmer.misuse(harnesses[0]):
            return []
        known = (
            self.confirmer.is_known(str(one.signature), str(one.kind), one.access, harnesses[0]) for one in crashes
        )
        if request.confirm and not all(known):
            return []
        return answers if len(answers) == len(harnesses) or _all_of(harnesses) in rows else []

    def _settle(
        self, data: bytes, trials: Sequence[Trial], harnesses: Sequence[Harness], request: ProbeRequest
    ) -> list[ProbeAnswer]:
        answers = []
        key = self._key(data, request)
        confirmed: set[tuple[str, str, str | None]] = set()
        for trial in trials:
            hits = trial.execution.hits
            trial = self.confirmer.judge(trial, request.finder)
            crash = trial.crash
            fault = (crash.signature, crash.kind, crash.access) if crash and not crash.reason else None
            if request.confirm and fault and fault not in confirmed:
                trial = self.confirmer.confirm(trial, request.finder)
                if trial.crash and not trial.crash.reason:
                    confirmed.add(fault)
            answers.append(ProbeAnswer(verdict_on(trial), hits))
        rows = [
            (self.confirmer.epoch, key, verdict.harness, json.dumps(verdict), zlib.compress(hits, 1))
            for verdict, hits in answers
            if verdict.verdict is not VerdictKind.ERROR
        ]
        if len(rows) == len(trials) < len(harnesses):
            rows.append((self.confirmer.epoch, key, _all_of(harnesses), "", b""))
        self.board.many("INSERT OR REPLACE INTO tried VALUES (?, ?, ?, ?, ?)", rows)
        return answers

    def _foremost(self, verdicts: Sequence[Verdict]) -> Verdict:
        """The worst of them, with the id of its finding in place of a signature that a renaming has changed."""
        verdict = max(verdicts, key=_gravity)
        if verdict.verdict is VerdictKind.CLEAN and len(verdicts) > 1:
            return verdict._replace(harness=None)
        if not verdict.signature:
            return verdict
        entry = self.confirmer.standing(verdict.signature)
        verdict = verdict._replace(signature=self.crashes.id_for(verdict.signature))
        return verdict._replace(bundle=str(self.crashes.folder(entry))) if entry else verdict

    def _log(self, inputs: Sequence[bytes], verdicts: Sequence[Verdict], request: ProbeRequest) -> None:
        asker = (request.finder.name, request.card and request.card.id)
        rows = [
            (verdict.verdict, repr(data[:40]), verdict.harness, verdict.function or verdict.closest, *asker)
            for data, verdict in zip(inputs, verdicts, strict=True)
            if not verdict.repeat and verdict.verdict is not VerdictKind.BUDGET
        ]
        self.board.many("INSERT INTO probes VALUES (?, ?, ?, ?, ?, ?)", rows)


def _gravity(verdict: Verdict) -> tuple[int, bool]:
    return -list(VerdictKind).index(verdict.verdict), verdict.verdict is VerdictKind.CRASH and verdict.access == "WRITE"


def _all_of(harnesses: Sequence[Harness]) -> str:
    """Stands in a row that says these were all tried, although a hang left some without an answer."""
    return digest(*(harness.name for harness in harnesses))
