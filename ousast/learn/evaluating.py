"""Measures how well one scoring prompt, or two side by side, judges code from repositories that are new to it."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, NotRequired, TypedDict

from ousast.errors import UsageError
from ousast.learn.examiner import Answered, Examiner
from ousast.learn.examples import Example
from ousast.learn.measures import FEWEST_OF_EACH_LABEL, FEWEST_REPOSITORIES, MEASURES, Bootstrap, Scored, calibration
from ousast.learn.program import CompiledProgram
from ousast.learn.scoring import SampledVerdict
from ousast.learn.splits import Lookalikes, held_out
from ousast.learn.store import Store

Estimates = dict[str, dict[str, float | None]]


class Arm(NamedTuple):
    """An arm is one scoring prompt (`program`) with the settings under which it is measured. A comparison has two."""

    program: CompiledProgram
    k: int
    contrasts: int


class ArmResult(TypedDict):
    program: str
    k: int
    contrasts: int
    measures: Estimates
    calibration: list[dict[str, float]]
    refused: int
    malformed: int
    usd_per_candidate: float | None
    """The mean cost of the model's replies for one example.

    A stored reply counts at what it cost when it was bought.
    """


class Evaluation(TypedDict):
    candidates: int
    asked: int
    scored: int
    """The number of examples on which the model gave a verdict with every prompt. Only these are measured."""
    flawed: int
    repositories: int
    resampled_by: str | None
    arms: list[ArmResult]
    notes: list[str]
    difference: NotRequired[Estimates]
    """In a comparison, each measure of the second prompt (B) minus that of the first (A)."""
    verdict: NotRequired[str]


class Evaluator:
    def __init__(self, store: Store, arms: Sequence[Arm], limit: int) -> None:
        self.examples = store.examples()
        self._arms = arms
        self._candidates = list(islice(held_out(store, self.examples, [arm.program for arm in arms]), limit))
        if not self._candidates:
            raise UsageError(
                "No example is held out: compiling saw the repository or a near copy of each."
                " Add examples from another repository."
            )
        self._alike = Lookalikes(example.excerpt.text for example in self.examples)

    def evaluate(self, examiner: Examiner) -> Evaluation:
        return self._measure(examiner, self._ask(examiner))

    def _ask(self, examiner: Examiner) -> list[list[Answered]]:
        """Ask the model about each test example with every prompt, one example at a time.

        If the budget runs out, the prompts have then been tried on the same examples.
        """

        def through_all_arms(candidate: Example) -> list[Answered]:
            pool = self._retrievable_for(candidate)
            return [
                examiner.ask(arm.program.prefix, candidate, pool, arm.contrasts, range(arm.k)) for arm in self._arms
            ]

        return examiner.each(through_all_arms, self._candidates)

    def _measure(self, examiner: Examiner, asked: list[list[Answered]]) -> Evaluation:
        voted = [answers for answers in asked if all(answer.score is not None for answer in answers)]
        examples = [answers[0].example for answers in voted]
        bootstrap = Bootstrap([example.repository for example in examples], [example.flawed for example in examples])
        scored = [[(row[at].score or 0.0, row[at].example.flawed) for row in voted] for at in range(len(self._arms))]
        evaluation = Evaluation(
            candidates=len(self._candidates),
            asked=len(asked),
            scored=len(voted),
            flawed=sum(example.flawed for example in examples),
            repositories=len({example.repository for example in examples}),
            resampled_by=bootstrap.unit,
            arms=[
                _arm_result(examiner, arm, [answers[at] for answers in asked], scored[at], bootstrap)
                for at, arm in enumerate(self._arms)
            ],
            notes=[],
        )
        if len(self._arms) == 2:
            evaluation["difference"] = _estimates(bootstrap, scored[1], scored[0])
            evaluation["verdict"] = _verdict(evaluation["difference"], is_whole=len(asked) == len(self._candidates))
        evaluation["notes"] = self._notes(evaluation, examiner.model_name)
        return evaluation

    def _retrievable_for(self, candidate: Example) -> list[Example]:
        """Return the solved examples that may be shown with `candidate`: none from its repository, and no near copy."""
        own = {example.excerpt.text for example in self.examples if example.repository == candidate.repository}
        barred = own | self._alike.of(candidate.excerpt.text)
        return [example for example in self.examples if example.excerpt.text not in barred]

    def _notes(self, evaluation: Evaluation, model: str) -> list[str]:
        unit, others = evaluation["resampled_by"], {arm.program.model for arm in self._arms} - {model}
        aucs = [arm["measures"]["auc"] for arm in evaluation["arms"]]
        notes = []
        if not unit:
            notes.append(f"Too little data for intervals: they take {FEWEST_OF_EACH_LABEL} candidates of each label.")
        if unit == "candidate":
            notes.append(
                f"With fewer than {FEWEST_REPOSITORIES} repositories, candidates are resampled instead. The intervals"
                " say nothing about other repositories, and are too narrow if candidates are related."
            )
        if unit and any(auc["low"] == auc["high"] for auc in aucs):
            notes.append("An interval without width means that the sample shows no variation, not that there is none.")
        if others:
            notes.append(f"Compiled for {', '.join(sorted(others))}, but run on {model}.")
        return notes


def _arm_result(
    examiner: Examiner, arm: Arm, answers: list[Answered], scored: list[Scored], bootstrap: Bootstrap
) -> ArmResult:
    ballots = [ballot for answer in answers for ballot in answer.ballots]
    votes = Counter(ballot.vote for ballot in ballots)
    costs = [cost.usd for cost in examiner.past_costs(ballots) if cost and cost.usd is not None]
    return ArmResult(
        program=arm.program.id,
        k=arm.k,
        contrasts=arm.contrasts,
        measures=_estimates(bootstrap, scored),
        calibration=[row._asdict() for row in calibration(scored)],
        refused=votes[SampledVerdict.REFUSED],
        malformed=votes[SampledVerdict.MALFORMED],
        usd_per_candidate=round(sum(costs) / len(answers), 9) if answers and len(costs) == len(ballots) else None,
    )


def _estimates(bootstrap: Bootstrap, scored: list[Scored], baseline: list[Scored] | None = None) -> Estimates:
    return {name: bootstrap.estimate(measure, scored, baseline)._asdict() for name, measure in MEASURES.items()}


def _verdict(difference: Estimates, *, is_whole: bool) -> str:
    """Say which of two prompts is better, judging only by the AUC, which measures how well they rank examples.

    Ranking leads is all that the scores are for. If all four measures were used, one would often differ by luck.
    """
    low, high = difference["auc"]["low"], difference["auc"]["high"]
    if not is_whole:
        return "unfinished"
    if low is None or high is None:
        return "too little data"
    return "B is better" if low > 0 else "A is better" if high < 0 else "within noise"
