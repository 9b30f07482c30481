"""The Run in which a model writes fixes. Only those that pass the free gates are paid for again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from ousast.fix import briefing
from ousast.fix.attempts import Attempt, AttemptResult, Attempts
from ousast.fix.checks import Check, CheckResult, Gate, Refuted, Unchecked
from ousast.fix.gates import Gates, PatchUnderTest
from ousast.fix.sessions import ANGLES, Aborted, Adversary, Author, PatchJudge
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch
from ousast.models.ledger import Spend
from ousast.models.live import LiveClient
from ousast.runs.model_plan import ModelPlan
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.source import withheld
from ousast.source.redaction import masked_code
from ousast.storage import digest

JOBS = (ModelJob.FIX, ModelJob.ADVERSARY, ModelJob.JUDGE)


class FixResult(NamedTuple):
    run: str
    stop_reason: str
    spend: Spend
    attempts: list[Attempt]
    patch: Path | None
    unjudged: list[Path]
    """Patches that passed the free gates, of branches that were then cut short."""


@dataclass
class Branch:
    number: int
    angle: str
    candidate: PatchUnderTest | None = None
    claim: str = ""
    fate: AttemptResult | None = None
    why: str = "The run was stopped."

    def attempt(self, run: str) -> Attempt:
        text, checks = (self.candidate.text, self.candidate.checks) if self.candidate else (b"", [])
        rows = [check._asdict() for check in checks]
        return Attempt(
            run, self.number, self.fate or AttemptResult.ABORTED, self.why, text.decode(errors="replace"), rows
        )


def write_fix(gates: Gates, model_plan: ModelPlan, count: int) -> FixResult:
    target, finding = gates.target, gates.finding.item.id
    key = digest("fix", target.name, finding, model_plan.model.name, str(count))
    with Run(target.workspace, key) as run, model_plan.client(target, run, gates.say) as client:
        gates.say(f"{'Resuming' if run.resumed else 'Starting'} run {run.id}: {model_plan}")
        contest, names = _Contest(gates, client, run.id, count), model_plan.names

        def halt() -> None:
            gates.sandbox.cancel()
            if isinstance(client, LiveClient):
                client.cancel()

        tasks = [
            Task(ModelJob.FIX, partial(contest.stage, contest.write), model=names[ModelJob.FIX]),
            Task(
                ModelJob.ADVERSARY,
                partial(contest.stage, contest.challenge),
                (ModelJob.FIX,),
                names[ModelJob.ADVERSARY],
            ),
            Task(ModelJob.JUDGE, partial(contest.stage, contest.judge), (ModelJob.ADVERSARY,), names[ModelJob.JUDGE]),
        ]
        try:
            run.execute(tasks, halt)
        finally:
            contest.memory.save(run.id, contest.attempts())
        result = FixResult(run.id, contest.stop_reason, run.ledger.spent(), contest.attempts(), *contest.save())
        run.finish(result.stop_reason, resumable=False)
    return result


class _Contest:
    def __init__(self, gates: Gates, client: Client[Launch], run: str, count: int) -> None:
        self.memory = Attempts(gates.target, gates.finding.item.id)
        self.stop_reason = "done"
        self._gates = gates
        self._client = client
        self._run = run
        self._earlier = self.memory.before(run)
        self._facts = briefing.on_finding(gates.target, gates.finding)
        self._branches = [Branch(*pair) for pair in zip(range(1, count + 1), cycle(ANGLES))]

    def attempts(self) -> list[Attempt]:
        return [branch.attempt(self._run) for branch in self._branches]

    def stage(self, work: Callable[[], None]) -> TaskStatus:
        entered = [branch for branch in self._branches if not branch.fate]
        work()
        return (
            TaskStatus.UNFINISHED
            if any(branch.fate is AttemptResult.ABORTED for branch in entered)
            else TaskStatus.DONE
        )

    def write(self) -> None:
        """One after the other, so that each branch learns why those before it failed."""
        for branch in self._branches:
            self._gates.say(f"Branch {branch.number} of {len(self._branches)}")
            refuted = [one for one in (*self._earlier, *self.attempts()) if one.fate == AttemptResult.REFUTED]
            author, brief = Author(self._gates), "\n\n".join([self._facts, *briefing.on_failures(refuted)])
            with self._settling(branch):
                with self._launch(ModelJob.FIX, f"branch-{branch.number}", branch.number) as launch:
                    text = author.write(launch, brief, branch.angle)
                branch.candidate, branch.claim = PatchUnderTest(self._gates, text), author.remark or ""
                branch.candidate.run_gates()

    def challenge(self) -> None:
        for branch, candidate in self._alive():
            with self._settling(branch):
                candidate.check(Gate.ADVERSARY, partial(self._challenge, branch, candidate))

    def judge(self) -> None:
        if not (alive := self._alive()):
            return
        judge = PatchJudge(self._gates, [branch.number for branch, _ in alive])
        brief = "\n\n".join([self._facts, *(_dossier(*pair, self._gates.source) for pair in alive)])
        with self._settling(*(branch for branch, _ in alive)), self._launch(ModelJob.JUDGE, "judge", 1) as launch:
            why = judge.decide(launch, brief)
            for branch, candidate in alive:
                branch.fate, branch.why = (
                    AttemptResult.CHOSEN if branch.number == judge.chosen else AttemptResult.SURVIVED,
                    why,
                )
                if judge.chosen in (None, branch.number):
                    candidate.checks.append(
                        Check(Gate.JUDGE, CheckResult.PASSED if judge.chosen else CheckResult.FAILED, why)
                    )

    def save(self) -> tuple[Path | None, list[Path]]:
        chosen, unjudged = None, []
        for branch in self._branches:
            if (candidate := branch.candidate) and branch.fate is AttemptResult.CHOSEN:
                chosen = self.memory.save_patch(candidate.as_checked(), candidate.checks)
            elif candidate and branch.fate is AttemptResult.ABORTED:
                suffix = f"unjudged-{digest(candidate.text)[:8]}.patch"
                unjudged.append(self.memory.save_patch(candidate.as_checked(), candidate.checks, suffix))
        return chosen, unjudged

    def _challenge(self, branch: Branch, candidate: PatchUnderTest) -> str:
        adversary = Adversary(self._gates, candidate)
        brief = f"{self._facts}\n\n{_dossier(branch, candidate, self._gates.source)}"
        with self._launch(ModelJob.ADVERSARY, f"adversary-{branch.number}", branch.number) as launch:
            opinion = adversary.challenge(launch, brief)
        if not adversary.inputs:
            raise Unchecked(f"It ran no input. Its opinion: {opinion}")
        return f"Inputs run: {adversary.inputs}, and none broke it. Its opinion: {opinion}"

    @contextmanager
    def _launch(self, job: ModelJob, agent: str, number: int) -> Iterator[Launch]:
        """A refusal or a refutation is raised outside the launch, which would book it as an error."""
        ending: Exception | None = None
        # The sample is new in each Run, and the same when one is resumed.
        with self._client.launch(job, agent, sample=len(self._earlier) + number) as launch:
            try:
                yield launch
            except Aborted as error:
                ending = error
            except Refuted as error:
                ending, launch.record.outcome = error, "refuted"
        if ending:
            raise ending

    def _alive(self) -> list[tuple[Branch, PatchUnderTest]]:
        return [(branch, branch.candidate) for branch in self._branches if branch.candidate and not branch.fate]

    @contextmanager
    def _settling(self, *branches: Branch) -> Iterator[None]:
        try:
            yield
        except (Aborted, BudgetExhausted, ContextOverflow, ProviderError) as error:
            self.stop_reason = "budget" if isinstance(error, BudgetExhausted) else self.stop_reason
            for branch in branches:
                branch.fate, branch.why = AttemptResult.ABORTED, str(error)
        for branch in branches:
            if failure := branch.candidate and branch.candidate.failure:
                branch.fate, branch.why = AttemptResult.REFUTED, f"{failure.gate}: {failure.detail}"


def _dossier(branch: Branch, candidate: PatchUnderTest, source: Path) -> str:
    diff = candidate.text.decode(errors="replace")
    # The tree's own tests see what git ignores, and a check may quote them.
    checks = withheld.for_a_model("\n".join(map(str, candidate.checks)), source)
    return "\n".join([f"Fix {branch.number}:", masked_code(diff), f"Its author says: {branch.claim}", checks])
