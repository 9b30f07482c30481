"""Has a model write several patches for a finding, and keeps the best.

Each attempt is called a branch. Its patch first goes through the checks that need no model. Only if it passes is money
spent on the adversary, a model that tries to break it, and on the judge, a model that picks one patch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from ousast import formats
from ousast.agents.model_plan import ModelPlan
from ousast.agents.model_run import ModelRun, open_model_run
from ousast.errors import CannotRun
from ousast.fix.checks import Check, CheckResult, Gate, Refuted, Unchecked
from ousast.fix.conversations import (
    ANGLES,
    Aborted,
    Adversary,
    Author,
    PatchJudge,
    describe_bug,
    describe_failure,
    describe_fix,
)
from ousast.fix.gates import Gates, PatchUnderTest
from ousast.models.client import Launch
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.ledger import Spend
from ousast.storage import digest, locked, write_atomically
from ousast.text import harmless
from ousast.workspace import Target

JOBS = (ModelJob.FIX, ModelJob.ADVERSARY, ModelJob.JUDGE)

_SHOWN_FAILURES = 4


class AttemptResult(StrEnum):
    CHOSEN = "chosen"
    SURVIVED = "survived"
    """The patch passed every check, but the judging model preferred another patch."""
    REFUTED = "refuted"
    ABORTED = "aborted"
    """The attempt was cut short, as by the budget or a provider's failure. Its patch may still be good."""


class Attempt(NamedTuple):
    """The stored record of one try at a patch: its diff, its checks and what became of it."""

    run: str
    branch: int
    fate: AttemptResult
    why: str
    diff: str
    checks: list[dict[str, str]]


class Attempts(NamedTuple):
    """The stored tries at patching one finding. A later Run shows the failed ones to the model, to avoid repeats."""

    target: Target
    finding: str

    def before(self, run: str) -> list[Attempt]:
        """Return the stored attempts of all Runs but `run`.

        A resumed Run needs none of its own, since it makes them again from the model's cached replies.
        """
        path = self._path("attempts.json")
        try:
            rows = formats.load(path, formats.FIX_ATTEMPTS)["attempts"] if path.exists() else []
            return [Attempt(**row) for row in rows if row["run"] != run]
        except (ValueError, TypeError, KeyError) as error:
            raise CannotRun(f"{path} is damaged. Move it away, and earlier attempts are forgotten.") from error

    def save(self, run: str, attempts: Sequence[Attempt]) -> None:
        with locked(self._path("lock")):
            rows = [attempt._asdict() for attempt in (*self.before(run), *attempts)]
            formats.save(self._path("attempts.json"), formats.FIX_ATTEMPTS, {"attempts": rows}, indent=1)

    def save_patch(self, text: bytes, checks: Sequence[Check], suffix: str = "patch") -> Path:
        """Save a patch below a comment that lists its checks. `git apply` skips the lines in front of a diff."""
        lines = [f"A fix for {self.finding}. Apply it in the tree's root with `git apply`.", *map(str, checks)]
        heading = "".join(f"# {harmless(line.splitlines()[0])}\n" for line in lines)
        write_atomically(self._path(suffix), heading.encode() + text)
        return self._path(suffix)

    def _path(self, suffix: str) -> Path:
        return self.target.folder / "fixes" / f"{self.finding}.{suffix}"


class FixResult(NamedTuple):
    run: str
    stop_reason: str
    spend: Spend
    attempts: list[Attempt]
    patch: Path | None
    unjudged: list[Path]
    """The files of patches that passed the automatic checks, but whose review by models was cut short."""


@dataclass
class Branch:
    """One try at a patch, while its Run is in progress. It is stored afterwards as an `Attempt`."""

    number: int
    angle: str
    patch: PatchUnderTest | None = None
    claim: str = ""
    """The author's explanation of the patch."""
    fate: AttemptResult | None = None
    why: str = "The run was stopped."

    def attempt(self, run: str) -> Attempt:
        diff = self.patch.text.decode(errors="replace") if self.patch else ""
        checks = [check._asdict() for check in self.patch.checks] if self.patch else []
        return Attempt(run, self.number, self.fate or AttemptResult.ABORTED, self.why, diff, checks)


def write_fix(gates: Gates, model_plan: ModelPlan, count: int) -> FixResult:
    """Have the model try `count` fixes, and save the patch that the judge chooses."""
    key = digest("fix", gates.target.name, gates.bug.finding.id, model_plan.model.name, str(count))
    with open_model_run(gates.target, model_plan, gates.say, key=key) as run:
        run.stopper.on_abort.append(gates.sandbox.cancel)
        writer = _Writer(gates, run, count)
        stages = {ModelJob.FIX: writer.write, ModelJob.ADVERSARY: writer.challenge, ModelJob.JUDGE: writer.judge}
        try:
            run.execute({job: partial(writer.run_stage, stage) for job, stage in stages.items()})
        finally:
            writer.history.save(run.id, writer.attempts())
        chosen, unjudged = writer.save_patches()
        receipt = run.finish()
    return FixResult(receipt.run, receipt.stop_reason, receipt.spend, writer.attempts(), chosen, unjudged)


class _Writer:
    def __init__(self, gates: Gates, run: ModelRun, count: int) -> None:
        self.history = Attempts(gates.target, gates.bug.finding.id)
        self._gates = gates
        self._run = run
        self._earlier = self.history.before(run.id)
        self._facts = describe_bug(gates.target, gates.bug)
        self._branches = [Branch(*pair) for pair in zip(range(1, count + 1), cycle(ANGLES))]

    def attempts(self) -> list[Attempt]:
        return [branch.attempt(self._run.id) for branch in self._branches]

    def run_stage(self, stage: Callable[[], None]) -> bool:
        """Run one stage (writing, challenging or judging), and return whether no attempt was cut short in it."""
        entered = [branch for branch in self._branches if not branch.fate]
        stage()
        return all(branch.fate is not AttemptResult.ABORTED for branch in entered)

    def write(self) -> None:
        """Write and check the patches one at a time, so that the model can be told why the earlier ones failed."""
        for branch in self._branches:
            self._gates.say(f"Branch {branch.number} of {len(self._branches)}")
            refuted = [past for past in (*self._earlier, *self.attempts()) if past.fate == AttemptResult.REFUTED]
            failures = [describe_failure(past.diff, past.why) for past in refuted[-_SHOWN_FAILURES:]]
            author, brief = Author(self._gates), "\n\n".join([self._facts, *failures])
            with self._recording_failure(branch):
                with self._launch(ModelJob.FIX, f"branch-{branch.number}", branch.number) as launch:
                    text = author.write(launch, brief, branch.angle)
                branch.patch, branch.claim = PatchUnderTest(self._gates, text), author.remark or ""
                branch.patch.run_gates()

    def challenge(self) -> None:
        for branch, patch in self._alive():
            with self._recording_failure(branch):
                patch.check(Gate.ADVERSARY, partial(self._challenge, branch, patch))

    def judge(self) -> None:
        if not (alive := self._alive()):
            return
        branches = [branch for branch, _ in alive]
        judge, brief = PatchJudge(self._gates, [branch.number for branch in branches]), self._brief(alive)
        with self._recording_failure(*branches), self._launch(ModelJob.JUDGE, "judge", 1) as launch:
            why = judge.decide(launch, brief)
            for branch, patch in alive:
                branch.fate, branch.why = AttemptResult.SURVIVED, why
                if judge.chosen is None:
                    patch.checks.append(Check(Gate.JUDGE, CheckResult.FAILED, why))
                elif judge.chosen == branch.number:
                    branch.fate = AttemptResult.CHOSEN
                    patch.checks.append(Check(Gate.JUDGE, CheckResult.PASSED, why))

    def save_patches(self) -> tuple[Path | None, list[Path]]:
        """Save the chosen patch and the patches that were never judged, and return their paths."""
        chosen, unjudged = None, []
        for branch in self._branches:
            if (patch := branch.patch) and branch.fate is AttemptResult.CHOSEN:
                chosen = self.history.save_patch(patch.as_checked(), patch.checks)
            elif patch and branch.fate is AttemptResult.ABORTED:
                suffix = f"unjudged-{digest(patch.text)[:8]}.patch"
                unjudged.append(self.history.save_patch(patch.as_checked(), patch.checks, suffix))
        return chosen, unjudged

    def _challenge(self, branch: Branch, patch: PatchUnderTest) -> str:
        adversary, brief = Adversary(self._gates, patch), self._brief([(branch, patch)])
        with self._launch(ModelJob.ADVERSARY, f"adversary-{branch.number}", branch.number) as launch:
            opinion = adversary.challenge(launch, brief)
        if not adversary.inputs:
            raise Unchecked(f"It ran no input. Its opinion: {opinion}")
        return f"Inputs run: {adversary.inputs}, and none broke it. Its opinion: {opinion}"

    def _brief(self, fixes: Sequence[tuple[Branch, PatchUnderTest]]) -> str:
        described = (describe_fix(branch.number, patch, branch.claim, self._gates.source) for branch, patch in fixes)
        return "\n\n".join([self._facts, *described])

    @contextmanager
    def _launch(self, job: ModelJob, agent: str, number: int) -> Iterator[Launch]:
        """Open a model conversation that is recorded in the ledger.

        Aborted and Refuted are held back until it has closed, or else the ledger would record them as errors.
        """
        ending: Exception | None = None
        # Each new Run gets new samples, while a resumed Run gets the same samples and so its cached replies.
        with self._run.client.launch(job, agent, sample=len(self._earlier) + number) as launch:
            try:
                yield launch
            except Aborted as error:
                ending = error
            except Refuted as error:
                ending, launch.record.outcome = error, "refuted"
        if ending:
            raise ending

    def _alive(self) -> list[tuple[Branch, PatchUnderTest]]:
        return [(branch, branch.patch) for branch in self._branches if branch.patch and not branch.fate]

    @contextmanager
    def _recording_failure(self, *branches: Branch) -> Iterator[None]:
        """Record what becomes of these attempts in the `with` block.

        They are marked as aborted if the model gives no answer, and each as refuted if its patch has failed a check.
        """
        try:
            yield
        except (Aborted, BudgetExhausted, ContextOverflow, ProviderError) as error:
            if isinstance(error, BudgetExhausted):  # Any other failure costs only these branches.
                self._run.stopper.note_failure(error)
            for branch in branches:
                branch.fate, branch.why = AttemptResult.ABORTED, str(error)
        for branch in branches:
            if failure := branch.patch and branch.patch.failure:
                branch.fate, branch.why = AttemptResult.REFUTED, f"{failure.gate}: {failure.detail}"
