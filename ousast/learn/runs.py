"""The Runs of `ousast learn compile`, `evaluate` and `compare`. Each embeds the examples, and then asks the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ousast.agents.model_plan import ModelPlan
from ousast.agents.model_run import Receipt, open_model_run
from ousast.errors import UsageError
from ousast.learn.compiling import ProgramCompiler
from ousast.learn.evaluating import Arm, Evaluation, Evaluator
from ousast.learn.examiner import Examiner
from ousast.learn.examples import Example
from ousast.learn.program import CompiledProgram
from ousast.learn.similarity import Similarity, similarity_for
from ousast.learn.splits import split_for_compiling
from ousast.learn.store import Store
from ousast.models.billing import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.routing import Assignment, Routes, capped, route
from ousast.storage import digest
from ousast.text import Say
from ousast.workspace import Target, Workspace

T = TypeVar("T")

_AT_ONCE = 4
_NO_TARGET = ".learn"
"""The target name under which these Runs are recorded, as they have no target. No real target starts with a dot."""


@dataclass(frozen=True)
class LearningResult(Receipt, Generic[T]):
    """How a `learn` Run ended, with its cost, its result, and the name of the method that found similar examples."""

    similarity: str
    result: T


class Learning(NamedTuple):
    """Chooses (`compile`) or measures (`evaluate`) a prompt for scoring leads, with the user's model and budget."""

    workspace: Workspace
    store: Store
    config: Config
    model: str | None
    ceiling: Ceiling
    replay: bool
    say: Say

    def compile(self, contrasts: int, limit: int) -> LearningResult[CompiledProgram | None]:
        split = split_for_compiling(self.store.examples(), limit)

        def work(examiner: Examiner) -> CompiledProgram | None:
            if program := ProgramCompiler(examiner, split, contrasts).compile():
                self.store.keep_program(program)
            return program

        latest = next(iter(self.store.programs()), None)
        return self._run(f"compile {contrasts} {limit}", latest, [*split.teaching, *split.held_apart], work)

    def evaluate(self, arms: Sequence[Arm], limit: int) -> LearningResult[Evaluation]:
        """Measure one scoring prompt, or compare two, on at most `limit` examples."""
        evaluator = Evaluator(self.store, arms, limit)
        purpose = f"evaluate {[(arm.program.id, arm.k, arm.contrasts) for arm in arms]} {limit}"
        return self._run(purpose, arms[0].program, evaluator.examples, evaluator.evaluate)

    def _run(
        self, purpose: str, program: CompiledProgram | None, examples: Sequence[Example], work: Callable[[Examiner], T]
    ) -> LearningResult[T]:
        similarity, results = similarity_for(self.config, self.store), list[T]()
        model_plan = self._model_plan(similarity, program)
        key = digest("learn", purpose, model_plan.model.name, str(self.replay), *(example.id for example in examples))
        target = Target(self.workspace, _NO_TARGET, self.workspace.root)
        with open_model_run(target, model_plan, self.say, key=key) as run:
            examiner = Examiner(run.client, run.stopper, self.store, similarity, model_plan.agents)

            def embed() -> bool:
                examiner.embed(examples)
                return not run.stopper.reason

            def learn() -> bool:
                results.append(work(examiner))
                return not run.stopper.reason

            try:
                run.execute({ModelJob.EMBED: embed, ModelJob.LEARN: learn})
            finally:
                examiner.keep_costs()
            receipt = run.finish(resumable=bool(run.stopper.reason))
        return LearningResult(**vars(receipt), similarity=similarity.name, result=results[0])

    def _model_plan(self, similarity: Similarity, program: CompiledProgram | None) -> ModelPlan:
        """Choose the Run's models.

        `--model` is required, except in a replay. That spends nothing, so it defaults to the model that `program`
        names.
        """
        if self.model:
            tasks = route(self.config, self.model, self.ceiling, [ModelJob.LEARN]).tasks
        elif self.replay and program:
            tasks = {ModelJob.LEARN: Assignment(self.config.resolve(program.model))}
        else:
            raise UsageError("Name a model with --model.")
        tasks = {**tasks, **similarity.assignments}
        if self.replay:
            return ModelPlan(Routes(tasks, Ceiling(usd=0)), 1, None, past_outcome=self.store.past_outcome)
        return ModelPlan(capped(self.config, tasks, self.ceiling), _AT_ONCE, None).checked(self.workspace.root)
