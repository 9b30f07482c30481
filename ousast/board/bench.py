"""Probing with a memory: the same input on the same build is never run twice."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ousast.board.cards import Card
from ousast.board.closing import Closings
from ousast.board.crashes import Crashes
from ousast.board.schema import open_board
from ousast.board.triage import Finder, Triage
from ousast.board.verdict import Outcome, Verdict, verdict_on, with_coverage
from ousast.errors import CannotRun, UsageError
from ousast.probe.build.cache import Say, current_build
from ousast.probe.build.manifest import DRIVERS, Harness
from ousast.probe.corpus import Corpus
from ousast.probe.prober import Prober, Trial
from ousast.probe.recipe import advice, load_recipe
from ousast.sandbox.local import Sandbox
from ousast.storage import digest
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.probe.aim import Aim
    from ousast.probe.coverage import Coverage

LARGEST_TESTCASE = 16 << 20


class Request(NamedTuple):
    finder: Finder
    harness: str | None = None
    want: str | None = None
    confirm: bool = False
    may_launch: bool = True
    card: Card | None = None


class _Answer(NamedTuple):
    verdict: Verdict
    hits: bytes


@contextmanager
def open_bench(target: Target, sandbox: Sandbox, say: Say, *, may_be_bare: bool = False) -> Iterator["Bench"]:
    """`may_be_bare` is for those who can add a driver to a tree that has no harness."""
    recipe = load_recipe(target)
    with current_build(target, recipe, sandbox, say) as build:
        bench = Bench(target, Prober(build, recipe, sandbox))
        if (target.folder / DRIVERS).exists():
            from ousast.probe.added.shelf import Shelf  # Most targets have no added driver.

            for addition in Shelf(target, bench.prober).restore():
                bench.prober.harnesses += addition.harnesses
                bench.notes += addition.notes
        if not (bench.prober.harnesses or may_be_bare):
            raise bench.nothing_to_run()
        bench.triage.recheck(hangs=False)
        yield bench


class Bench:
    def __init__(self, target: Target, prober: Prober) -> None:
        self.target = target
        self.prober = prober
        self.notes = list(prober.build.manifest.notes)
        self.board = open_board(target)
        self.crashes = Crashes(target, self.board)
        self.triage = Triage(prober, self.crashes)
        self.corpus = Corpus(target.folder / "corpus")
        self.make_room: Callable[[], AbstractContextManager[None]] = nullcontext
        """Frees the processors for a probe that someone is waiting for."""

    @cached_property
    def coverage(self) -> "Coverage":
        """One journal for probes and fuzzing, so that an edge is new only once."""
        from ousast.probe.coverage import Coverage  # A probe without --want needs none.

        return Coverage(self.prober.build)

    def in_service(self) -> list[Harness]:
        """The harnesses less the drivers that were judged to misuse the API."""
        return [one for one in self.prober.harnesses if not self.triage.misuse(one)]

    def nothing_to_run(self) -> CannotRun:
        cause = "The tree has no program, libFuzzer driver or public function that input could be given to."
        return CannotRun("\n".join([cause, *self.notes[:8], advice(self.target)]))

    def probe(self, inputs: Sequence[bytes], request: Request) -> list[Verdict]:
        harnesses = self.prober.choose(request.harness)
        aim = self._aim(request.want, harnesses) if request.want else None
        answers = {data: self._recall(data, harnesses, request) for data in inputs}
        fresh = [data for data, known in answers.items() if not known and request.may_launch]
        with self.make_room():
            results = self.prober.run(fresh, harnesses)
        for data, trials in zip(fresh, results, strict=True):
            answers[data] = self._settle(data, trials, harnesses, request)
        verdicts = []
        for data in inputs:
            verdict = self._foremost([answer.verdict for answer in answers[data]] or [Verdict(Outcome.BUDGET)])
            if aim and answers[data]:
                verdict = with_coverage(verdict, aim.measure(digest(data), _hits(answers[data])))
            verdicts.append(verdict)
            answers[data] = [_Answer(known._replace(repeat=True), hits) for known, hits in answers[data]]
        self._log(inputs, verdicts, request)
        if card := request.card:
            reached = (
                [one.reached for one in verdicts] if request.want == card.aim else self._reach(card, answers, harnesses)
            )
            if any(reached):
                Closings(self.board).note_reached(card)
        return verdicts

    def _aim(self, want: str, harnesses: Sequence[Harness]) -> "Aim":
        from ousast.probe.aim import Aim  # Most probes need no call graph.

        return Aim(self.target, self.prober, self.coverage, harnesses, want)

    def _reach(
        self, card: Card, answers: dict[bytes, list[_Answer]], harnesses: Sequence[Harness]
    ) -> list[bool | None]:
        with suppress(UsageError):  # The card's code may be gone.
            aim = self._aim(card.aim, harnesses)
            return [aim.measure(digest(data), _hits(known)).reached for data, known in answers.items() if known]
        return []

    def _recall(self, data: bytes, harnesses: Sequence[Harness], request: Request) -> list[_Answer]:
        query = "SELECT harness, verdict, hits FROM tried WHERE epoch = ? AND input = ?"
        rows = {name: rest for name, *rest in self.board.rows(query, self.triage.epoch, digest(data))}
        answers = []
        for fields, hits in (rows[harness.name] for harness in harnesses if harness.name in rows):
            verdict = Verdict(*json.loads(fields))
            answers.append(
                _Answer(verdict._replace(verdict=Outcome(verdict.verdict), repeat=True), zlib.decompress(hits))
            )
        crashes = [str(answer.verdict.signature) for answer in answers if answer.verdict.verdict is Outcome.CRASH]
        if crashes and self.triage.misuse(harnesses[0]):
            return []
        if request.confirm and not all(self.triage.is_known(signature, harnesses[0]) for signature in crashes):
            return []
        return answers if len(answers) == len(harnesses) or _all_of(harnesses) in rows else []

    def _settle(
        self, data: bytes, trials: Sequence[Trial], harnesses: Sequence[Harness], request: Request
    ) -> list[_Answer]:
        answers = []
        confirmed: set[str] = set()
        for trial in trials:
            hits = trial.execution.hits
            trial = self.triage.judge(trial, request.finder)
            if request.confirm and trial.crash and not trial.crash.reason and trial.crash.signature not in confirmed:
                signature = trial.crash.signature
                trial = self.triage.confirm(trial, request.finder)
                confirmed |= {signature} if trial.crash and not trial.crash.reason else set()
            answers.append(_Answer(verdict_on(trial), hits))
        rows = [
            (self.triage.epoch, digest(data), verdict.harness, json.dumps(verdict), zlib.compress(hits, 1))
            for verdict, hits in answers
            if verdict.verdict is not Outcome.ERROR
        ]
        if len(rows) == len(trials) < len(harnesses):
            rows.append((self.triage.epoch, digest(data), _all_of(harnesses), "", b""))
        self.board.many("INSERT OR REPLACE INTO tried VALUES (?, ?, ?, ?, ?)", rows)
        if all(trial.execution.clean for trial in trials):
            self.corpus.share(data)
        return answers

    def _foremost(self, verdicts: Sequence[Verdict]) -> Verdict:
        verdict = min(verdicts, key=lambda one: list(Outcome).index(one.verdict))
        if verdict.verdict is Outcome.CLEAN and len(verdicts) > 1:
            return verdict._replace(harness=None)
        entry = self.triage.standing(verdict.signature) if verdict.signature else None
        return verdict._replace(bundle=str(self.crashes.folder(entry))) if entry else verdict

    def _log(self, inputs: Sequence[bytes], verdicts: Sequence[Verdict], request: Request) -> None:
        asker = (request.finder.name, request.card and request.card.id)
        rows = [
            (verdict.verdict, repr(data[:40]), verdict.harness, verdict.function or verdict.closest, *asker)
            for data, verdict in zip(inputs, verdicts, strict=True)
            if not verdict.repeat and verdict.verdict is not Outcome.BUDGET
        ]
        self.board.many("INSERT INTO probes VALUES (?, ?, ?, ?, ?, ?)", rows)


def _hits(answers: Sequence[_Answer]) -> dict[str | None, bytes]:
    return {answer.verdict.harness: answer.hits for answer in answers}


def _all_of(harnesses: Sequence[Harness]) -> str:
    """Stands in a row that says these were all tried, although a hang left some without an answer."""
    return digest(*(harness.name for harness in harnesses))
