"""Opens a Run together with its model client. `fix`, `ask`, `learn` and `tokens bulk-read` all start here."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ousast.agents.model_plan import ModelPlan
from ousast.models.client import Client
from ousast.models.jobs import ModelJob
from ousast.models.ledger import Spend
from ousast.runs.limits import Stopper
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.text import Say
from ousast.workspace import Target


@dataclass(frozen=True)
class Receipt:
    """A receipt says how a Run ended, and what it cost."""

    run: str
    model: str
    stop_reason: str
    """`done`, or else why work was left undone: `budget`, `provider` or `refused`."""
    complaint: str
    spend: Spend

    @property
    def status(self) -> TaskStatus:
        return TaskStatus.DONE if self.stop_reason == TaskStatus.DONE else TaskStatus.UNFINISHED

    def as_json(self) -> dict[str, object]:
        ending = {"stop_reason": self.stop_reason, "complaint": self.complaint or None}
        return {"run": self.run, "model": self.model, **ending, **self.spend._asdict()}


class ModelRun(NamedTuple):
    """A model run is an open Run together with the client through which its Tasks call models."""

    run: Run
    model_plan: ModelPlan
    client: Client
    stopper: Stopper

    @property
    def id(self) -> str:
        return self.run.id

    def execute(self, steps: Mapping[ModelJob, Callable[[], bool]]) -> None:
        """Run the steps as Tasks, one after another. Each step returns whether it finished its work."""
        models = self.model_plan.names
        tasks: list[Task] = []
        for job, step in steps.items():
            after = (tasks[-1].name,) if tasks else ()
            tasks.append(Task(job, partial(_status_of, step), after, models.get(job)))
        self.run.execute(tasks, self.stopper.abort)

    def finish(self, *, resumable: bool = False) -> Receipt:
        reason = self.stopper.reason or TaskStatus.DONE.value
        spend = self.run.ledger.spent()
        self.run.finish(reason, resumable)
        return Receipt(self.run.id, self.model_plan.model.name, reason, self.stopper.complaint, spend)


@contextmanager
def open_model_run(target: Target, model_plan: ModelPlan, say: Say, *, key: str | None = None) -> Iterator[ModelRun]:
    """Start a Run, or resume the Run that has this key, and tell the user which it is.

    A Run without a key starts silently and is never resumed, so no earlier spending counts against its budget.
    """
    with Run(target.workspace, key or uuid.uuid4().hex) as run, model_plan.client(target, run, say) as client:
        if key:
            say(f"{run.announcement}: {model_plan}")
        stopper = Stopper()
        stop_calls_with(stopper, client)
        yield ModelRun(run, model_plan, client, stopper)


def stop_calls_with(stopper: Stopper, client: Client) -> None:
    """Tie the client to the stopper: a gentle stop ends its waits for retries, and an abort cancels its model calls."""
    stopper.on_wind_down.append(client.stop_waiting)
    stopper.on_abort.append(client.cancel)


def _status_of(step: Callable[[], bool]) -> TaskStatus:
    return TaskStatus.DONE if step() else TaskStatus.UNFINISHED
