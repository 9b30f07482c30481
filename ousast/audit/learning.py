"""The Runs of the decision engine. Each has two Tasks: embed, and learn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Generic, NamedTuple, TypeVar

from ousast.errors import UsageError
from ousast.learn.compiling import ProgramCompiler
from ousast.learn.evaluating import Arm, Evaluation, Evaluator
from ousast.learn.examiner import Examiner
from ousast.learn.examples import Example
from ousast.learn.program import CompiledProgram
from ousast.learn.replaying import CachedClient
from ousast.learn.similarity import Similarity, similarity_for
from ousast.learn.splits import split_for_compiling
from ousast.learn.store import Store
from ousast.models.ceiling import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch
from ousast.models.ledger import Spend
from ousast.models.live import LiveClient
from ousast.models.responses import Responses
from ousast.models.routing import Assignment, Routes, capped, route
from ousast.runs.model_plan import ModelPlan
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.storage import digest
from ousast.workspace import Target, Workspace

T = TypeVar("T")

_AT_ONCE = 4
_NO_TARGET = ".learn"
"""Names the Run's recording. No target's name starts with a dot."""


class LearningResult(NamedTuple, Generic[T]):
    run: str
    stop_reason: str
    complaint: str
    spend: Spend
    similarity: str
    result: T

    @property
    def status(self) -> TaskStatus:
        return TaskStatus.DONE if self.stop_reason == TaskStatus.DONE else TaskStatus.UNFINISHED


class Learning(NamedTuple):
    workspace: Workspace
    store: Store
    config: Config
    model: str | None
    ceiling: Ceiling
    replay: bool
    say: Callable[[str], None]

    def compile(self, contrasts: int, limit: int) -> LearningResult[CompiledProgram | None]:
        split = split_for_compiling(self.store.examples(), limit)

        def work(examiner: Examiner) -> CompiledProgram | None:
            if program := ProgramCompiler(examiner, split, contrasts).compile():
                self.store.keep_program(program)
            return program

        latest = next(iter(self.store.programs()), None)
        return self._run(f"compile {contrasts} {limit}", latest, [*split.teaching, *split.held_apart], work)

    def evaluate(self, arms: Sequence[Arm], limit: int) -> LearningResult[Evaluation]:
        """With two arms, it is a comparison."""
        evaluator = Evaluator(self.store, arms, limit)
        purpose = f"evaluate {[(arm.program.id, arm.k, arm.contrasts) for arm in arms]} {limit}"
        return self._run(purpose, arms[0].program, evaluator.examples, evaluator.evaluate)

    def _run(
        self, purpose: str, program: CompiledProgram | None, examples: Sequence[Example], work: Callable[[Examiner], T]
    ) -> LearningResult[T]:
        similarity, results = similarity_for(self.config, self.store), list[T]()
        model_plan = self._model_plan(similarity, program)
        key = digest("learn", purpose, model_plan.model.name, str(self.replay), *(example.id for example in examples))
        with Run(self.workspace, key) as run, self._client(model_plan, run) as client:
            self.say(f"{'Resuming' if run.resumed else 'Starting'} run {run.id} on {model_plan.model.name}")
            examiner = Examiner(client, self.store, similarity, model_plan.agents)

            def embed() -> TaskStatus:
                examiner.embed(examples)
                return TaskStatus.UNFINISHED if examiner.stop_reason else TaskStatus.DONE

            def learn() -> TaskStatus:
                results.append(work(examiner))
                return TaskStatus.UNFINISHED if examiner.stop_reason else TaskStatus.DONE

            tasks = [
                Task(ModelJob.EMBED, embed, model=model_plan.names.get(ModelJob.EMBED)),
                Task(ModelJob.LEARN, learn, (ModelJob.EMBED,), model_plan.model.name),
            ]
            try:
                run.execute(tasks, client.cancel if isinstance(client, LiveClient) else examiner.halt)
            finally:
                examiner.keep_receipts()
            reason = examiner.stop_reason or TaskStatus.DONE
            outcome = LearningResult(
                run.id, reason, examiner.complaint, run.ledger.spent(), similarity.name, results[0]
            )
            run.finish(reason, resumable=outcome.status is TaskStatus.UNFINISHED)
        return outcome

    def _model_plan(self, similarity: Similarity, program: CompiledProgram | None) -> ModelPlan:
        """A replay may leave the model to the program, since it spends nothing."""
        if self.model:
            tasks = route(self.config, self.model, self.ceiling, [ModelJob.LEARN]).tasks
        elif self.replay and program:
            tasks = {ModelJob.LEARN: Assignment(self.config.resolve(program.model))}
        else:
            raise UsageError("Name a model with --model.")
        tasks = {**tasks, **similarity.assignments}
        if self.replay:
            return ModelPlan(Routes(tasks, Ceiling(usd=0)), 1, None)
        return ModelPlan(capped(self.config, tasks, self.ceiling), _AT_ONCE, None).checked(self.workspace.root)

    @contextmanager
    def _client(self, model_plan: ModelPlan, run: Run) -> Iterator[Client[Launch]]:
        if self.replay:
            with closing(Responses(self.workspace, run.id)) as responses:
                yield CachedClient(model_plan.routes, run.ledger, responses, self.store)
        else:
            with model_plan.client(Target(self.workspace, _NO_TARGET, self.workspace.root), run, self.say) as client:
                yield client
