"""Tries each instruction with each set of demonstrations on held-apart examples, and keeps the best."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ousast.learn import prompt
from ousast.learn.examiner import Answered, Examiner
from ousast.learn.examples import Example
from ousast.learn.program import CompiledProgram, ProgramScore
from ousast.learn.splits import Split
from ousast.models.config import SAMPLE_COUNTS
from ousast.models.jobs import ModelJob
from ousast.storage import digest

_DEMONSTRATION_SETS = 2
_DEMONSTRATIONS_OF_EACH_LABEL = 2
_TIMING_SAMPLES = range(max(SAMPLE_COUNTS), 2 * max(SAMPLE_COUNTS))
"""Numbers that nothing else uses, so that these five are bought in one go."""


class _Tried(NamedTuple):
    trial: ProgramScore
    prefix: str
    demonstrations: Sequence[Example]
    answers: list[Answered]


class ProgramCompiler(NamedTuple):
    examiner: Examiner
    split: Split
    contrasts: int

    def compile(self) -> CompiledProgram | None:
        """None unless every trial was finished, since trials of different sizes cannot be compared."""
        sets = dict.fromkeys(_demonstrations(self.split.teaching, draw) for draw in range(_DEMONSTRATION_SETS))
        tried = [self._try(name, text, shown) for (name, text), shown in product(prompt.instructions().items(), sets)]
        if self.examiner.stop_reason:
            return None
        if all(one.trial.no_vote == one.trial.asked for one in tried):
            self.examiner.stop_reason = "refused"
            self.examiner.complaint = "The model refused every question, or never answered with a call of the tool."
            return None
        best = max(tried, key=lambda one: (one.trial.right, -len(one.prefix)))
        repeated = self._ask(best.prefix, self.split.held_apart[:1], _TIMING_SAMPLES)
        return self._program(best, tried, repeated[0]) if repeated else None

    def _ask(self, prefix: str, examples: Sequence[Example], samples: range) -> list[Answered]:
        def ask(example: Example) -> Answered:
            return self.examiner.ask(prefix, example, self.split.teaching, self.contrasts, samples)

        return self.examiner.each(ask, examples)

    def _try(self, name: str, instruction: str, shown: Sequence[Example]) -> _Tried:
        prefix = prompt.prefix(instruction, shown)
        answers = self._ask(prefix, self.split.held_apart, range(1))
        right = sum(answer.score == answer.example.flawed for answer in answers)
        no_vote = sum(answer.score is None for answer in answers)
        return _Tried(
            ProgramScore(name, [one.id for one in shown], right, no_vote, len(answers)), prefix, shown, answers
        )

    def _program(self, best: _Tried, tried: list[_Tried], repeated: Answered) -> CompiledProgram:
        seen = [*self.split.teaching, *self.split.held_apart]
        answers = [repeated, *(answer for one in tried for answer in one.answers)]
        return CompiledProgram(
            model=self.examiner.client.routes.tasks[ModelJob.LEARN].model.name,
            prefix=best.prefix,
            chosen=best.trial,
            trials=[one.trial for one in tried],
            repeat_hit_share=self._repeat_hit_share(repeated),
            contrasts=self.contrasts,
            similarity=self.examiner.similarity.name,
            repositories=sorted({example.repository for example in seen}),
            examples=sorted({example.id for example in seen}),
            excerpts=sorted({digest(example.excerpt.text) for example in seen}),
            shown_excerpts=[digest(example.excerpt.text) for example in best.demonstrations],
            responses=sorted({ballot.response for answer in answers for ballot in answer.ballots}),
        )

    def _repeat_hit_share(self, repeated: Answered) -> float | None:
        receipts = self.examiner.receipts(repeated.ballots[1:])
        known = [(one.cached, one.prompt) for one in receipts if one and one.prompt and one.cached is not None]
        if len(known) < len(receipts):
            return None
        return round(sum(cached for cached, _ in known) / sum(whole for _, whole in known), 4)


def _demonstrations(examples: Sequence[Example], draw: int) -> tuple[Example, ...]:
    """As many flawed as safe, from as many families as there are, and mixed so that their order teaches nothing."""
    shuffled = sorted(examples, key=lambda example: digest(str(draw), example.id))
    chosen: list[Example] = []
    for flawed in (True, False) * _DEMONSTRATIONS_OF_EACH_LABEL:
        families = [example.family for example in chosen if example.flawed == flawed]
        left = [example for example in shuffled if example.flawed == flawed and example not in chosen]
        chosen += sorted(left, key=lambda example: example.family in families)[:1]
    return tuple(sorted(chosen, key=lambda example: example.id))
