"""A Run of one Task, which puts questions to a model that has no tools."""

import uuid
from collections.abc import Callable
from typing import NamedTuple

from ousast.agents import prompts
from ousast.models.conversation import UNANSWERED, Finish
from ousast.models.failures import AccountError, BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch
from ousast.models.ledger import Spend
from ousast.models.live import LiveClient
from ousast.models.routing import Routes
from ousast.runs.model_plan import ModelPlan
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.workspace import Target

Ask = Callable[[str], str]


class Receipt(NamedTuple):
    run: str
    model: str
    stop_reason: str
    """`done`, `budget` or `provider`."""
    complaint: str | None
    spend: Spend

    def as_json(self) -> dict[str, object]:
        fields = self._asdict()
        del fields["spend"]
        return fields | self.spend._asdict()


def run_questions(
    target: Target, routes: Routes, job: ModelJob, work: Callable[[Ask], None], say: Callable[[str], None]
) -> Receipt:
    """The job's name is also that of its prompt. A ceiling or a provider's failure ends `work` where it asks."""
    model_plan = ModelPlan(routes, 1, None).checked(target.source)
    stop_reason, complaint = str(TaskStatus.DONE), None
    # No such Run resumes another, whose spend would count against it. Replies that were paid for are in the cache.
    with Run(target.workspace, uuid.uuid4().hex) as run, model_plan.client(target, run, say) as client:

        def task() -> TaskStatus:
            nonlocal stop_reason, complaint
            try:
                work(lambda text: _answer(client, job, text))
            except (BudgetExhausted, AccountError, ContextOverflow, ProviderError) as error:
                stop_reason, complaint = "budget" if isinstance(error, BudgetExhausted) else "provider", str(error)
            return TaskStatus.UNFINISHED if complaint else TaskStatus.DONE

        assert isinstance(client, LiveClient)
        run.execute([Task(job, task, model=model_plan.model.name)], client.cancel)
        receipt = Receipt(run.id, model_plan.model.name, stop_reason, complaint, run.ledger.spent())
        run.finish(stop_reason, resumable=False)
    return receipt


def _answer(client: Client[Launch], job: ModelJob, text: str) -> str:
    conversation = prompts.opening(job, [])
    conversation.add_user(text)
    with client.launch(job, job, kind="decision") as launch:
        reply = launch.ask(conversation)
        if reply.finish is Finish.STOP:
            return reply.text.strip()
        launch.record.outcome = reply.finish
    return f"{reply.text.strip()}\n[{UNANSWERED[reply.finish]}]".lstrip()
