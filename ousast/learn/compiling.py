"""Chooses the prompt for scoring leads, by trying each instruction with each set of solved examples.

The prompt that judges the most test examples correctly is kept, and is called a program.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ousast.learn.examiner import Answered, Examiner
from ousast.learn.examples import Example
from ousast.learn.program import CompiledProgram, ProgramScore, instructions, write_prefix
from ousast.learn.splits import Split
from ousast.models.config import SAMPLE_COUNTS
from ousast.storage import digest

_DEMONSTRATION_SETS = 2
_DEMONSTRATIONS_OF_EACH_LABEL = 2
_CACHE_TEST_SAMPLES = range(max(SAMPLE_COUNTS), 2 * max(SAMPLE_COUNTS))
"""The sample numbers for repeating one question, to measure how much the provider's prompt cache saves.

Nothing else uses these numbers, so no stored reply can answer them, and the calls are really made one after another.
"""


class _Option(NamedTuple):
    """An option is one prompt that was tried (an instruction and solved examples), with the model's answers to it."""

    score: ProgramScore
    prefix: str
    demonstrations: Sequence[Example]
    answers: list[Answered]


class ProgramCompiler(NamedTuple):
    examiner: Examiner
    split: Split
    contrasts: int

    def compile(self) -> CompiledProgram | None:
        """Try every prompt and return the best.

        Return None if any try was cut short, as the scores are then not comparable.
        """
        sets = dict.fromkeys(_demonstrations(self.split.teaching, draw) for draw in range(_DEMONSTRATION_SETS))
        options = [self._try(name, text, shown) for (name, text), shown in product(instructions().items(), sets)]
        stopper = self.examiner.stopper
        if stopper.reason:
            return None
        if all(option.score.no_vote == option.score.asked for option in options):
            stopper.reason = "refused"
            stopper.complaint = "The model refused every question, or never answered with a call of the tool."
            return None
        best = max(options, key=lambda option: (option.score.right, -len(option.prefix)))
        repeated = self._ask(best.prefix, self.split.held_apart[:1], _CACHE_TEST_SAMPLES)
        return self._program(best, options, repeated[0]) if repeated else None

    def _ask(self, prefix: str, examples: Sequence[Example], samples: range) -> list[Answered]:
        def ask(example: Example) -> Answered:
            return self.examiner.ask(prefix, example, self.split.teaching, self.contrasts, samples)

        return self.examiner.each(ask, examples)

    def _try(self, name: str, instruction: str, shown: Sequence[Example]) -> _Option:
        prefix = write_prefix(instruction, shown)
        answers = self._ask(prefix, self.split.held_apart, range(1))
        right = sum(answer.score == answer.example.flawed for answer in answers)
        no_vote = sum(answer.score is None for answer in answers)
        score = ProgramScore(name, [example.id for example in shown], right, no_vote, len(answers))
        return _Option(score, prefix, shown, answers)

    def _program(self, best: _Option, options: list[_Option], repeated: Answered) -> CompiledProgram:
        seen = [*self.split.teaching, *self.split.held_apart]
        answers = [repeated, *(answer for option in options for answer in option.answers)]
        return CompiledProgram(
            model=self.examiner.model_name,
            prefix=best.prefix,
            chosen=best.score,
            trials=[option.score for option in options],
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
        costs = self.examiner.past_costs(repeated.ballots[1:])
        known = [(cost.cached, cost.prompt) for cost in costs if cost and cost.prompt and cost.cached is not None]
        if len(known) < len(costs):
            return None
        return round(sum(cached for cached, _ in known) / sum(whole for _, whole in known), 4)


def _demonstrations(examples: Sequence[Example], draw: int) -> tuple[Example, ...]:
    """Choose the solved examples for a prompt: equally many flawed and safe, of different weaknesses where possible.

    They are returned in the order of their ids, so that their order says nothing about their labels.
    """
    shuffled = sorted(examples, key=lambda example: digest(str(draw), example.id))
    chosen: list[Example] = []
    for flawed in (True, False) * _DEMONSTRATIONS_OF_EACH_LABEL:
        families = [example.family for example in chosen if example.flawed == flawed]
        left = [example for example in shuffled if example.flawed == flawed and example not in chosen]
        chosen += sorted(left, key=lambda example: example.family in families)[:1]
    return tuple(sorted(chosen, key=lambda example: example.id))
