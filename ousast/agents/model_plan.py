"""Says which models a Run uses, checks them before anything is spent, and opens their client."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ousast.agents.backends.selection import find_installed
from ousast.agents.backends.source import CliSource
from ousast.cards.strategy import Strategy
from ousast.errors import UsageError
from ousast.models.api_source import ApiSource
from ousast.models.billing import Ceiling
from ousast.models.checkup import check
from ousast.models.client import Client, ReplyStore
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchBill
from ousast.models.meter_files import load_meter, save_meter
from ousast.models.model import Model
from ousast.models.replay import CacheSource, RecordingSource
from ousast.models.responses import RecordedRun, Recording, Responses
from ousast.models.routing import Assignment, Routes, capped, strong_name
from ousast.runs.registry import find_run
from ousast.runs.run import Run
from ousast.workspace import Target


class ModelPlan(NamedTuple):
    """A model plan says which model does each job, how many agents work at once, and how many sessions each gets."""

    routes: Routes
    agents: int
    iterations: int | None
    replaying: RecordedRun | None = None
    strategy: Strategy | None = None
    clis: CliSource | None = None
    past_outcome: Callable[[str], str | None] | None = None
    """A function that says how an earlier request ended.

    If it is set, the Run uses only stored replies (`CacheSource`).
    """

    @classmethod
    def for_replay(
        cls, recorded: RecordedRun, config: Config, named: str | None, jobs: Iterable[ModelJob]
    ) -> "ModelPlan":
        """Plan a replay with the models that the recorded Run used. `named`, if given, replaces the agents' model."""

        def model_of(unit: LaunchBill, job: ModelJob) -> Model:
            name = strong_name(config, named) if named and job is ModelJob.AGENTS else unit.model
            return config.resolve_for_cli(unit.backend, name) if unit.record.via_cli else config.resolve(name)

        tasks = {}
        for job in jobs:
            by_backend = {unit.backend: unit for unit in recorded.units if unit.task == job}
            first, *others = (model_of(unit, job) for unit in by_backend.values() or recorded.units[:1])
            tasks[str(job)] = Assignment(first, alternates=tuple(others))
        return cls(Routes(tasks, Ceiling(usd=0)), 1, None, recorded)

    def with_embedder(self, embedder: Mapping[str, Assignment], config: Config, asked: Ceiling) -> "ModelPlan":
        """Add the embedding model that is used to score leads, if there is one, under the Run's spending limit.

        Nothing is added if the Run uses an agent CLI, which cannot give embeddings.
        """
        if self.model.cli:
            return self
        tasks = {**self.routes.tasks, **embedder}
        routes = self.routes._replace(tasks=tasks) if self.replaying else capped(config, tasks, asked)
        return self._replace(routes=routes)

    @property
    def main_job(self) -> str:
        return next(job for job in (ModelJob.AGENTS, ModelJob.HUNT_A, *self.routes.tasks) if job in self.routes.tasks)

    @property
    def model(self) -> Model:
        return self.routes.tasks[self.main_job].model

    @property
    def names(self) -> dict[str, str]:
        """Return the names of each Task's models."""
        return {task: " or ".join(map(_name, assignment.models)) for task, assignment in self.routes.tasks.items()}

    def checked(self, tree: Path) -> "ModelPlan":
        """Check each model's key and name with a free request to its server.

        Return the plan with its context windows and its number of agents cut down to what the servers allow.
        """
        if self.replaying:
            return self
        for model in self.routes.models:
            model.read_key()
        if self.model.cli:
            return self._replace(clis=find_installed(self.routes, tree))
        servers = {model.name: check(model, threading.Event()) for model in self.routes.models}
        tasks = {
            task: assignment._replace(model=_within(assignment.model, servers[assignment.model.name].context))
            for task, assignment in self.routes.tasks.items()
        }
        # Agents beyond a local server's slots would evict each other's cached prompts at every turn.
        agents = min(self.agents, servers[self.model.name].slots or self.agents)
        return self._replace(routes=self.routes._replace(tasks=tasks), agents=agents)

    def __str__(self) -> str:
        if self.replaying:
            return f"Replaying run {self.replaying.id}; no model is called"
        names = self.names
        jobs = {name: ", ".join(task for task in names if names[task] == name) for name in names.values()}
        return "; ".join(f"{name} does {tasks}" for name, tasks in jobs.items()) + f"; {self.agents} at a time"

    @contextmanager
    def client(self, target: Target, run: Run, say: Callable[[str], None]) -> Iterator[Client]:
        with ExitStack() as held:
            responses = held.enter_context(closing(Responses(target.workspace, run.id)))
            if self.past_outcome:
                yield Client(self.routes, run.ledger, CacheSource(responses, self.past_outcome), say)
                return
            recording = held.enter_context(closing(Recording(target, (self.replaying or run).id)))
            store = ReplyStore(responses, recording)
            if self.replaying:
                source = RecordingSource(self.routes, responses, recording, self.replaying.units)
                yield Client(self.routes, run.ledger, source, say)
            elif self.clis:
                yield Client(self.routes, run.ledger, self.clis, say, store)
            else:
                meter = load_meter(target.workspace, say)
                held.callback(save_meter, target.workspace, meter, say)
                yield Client(self.routes, run.ledger, ApiSource(self.routes, meter), say, store)


def find_recording(target: Target, name: str | None) -> RecordedRun:
    """Return the Run of this name, or else the latest Run in which a model answered about this target."""
    with find_run(target.workspace, name or "latest") as (registry, named):
        candidates = [named] if name else registry.runs()
    for state in candidates:
        if (recorded := RecordedRun.read(target, state.id)).units:
            return recorded
    where = f"in the run {named.id}" if name else "in this workspace"
    raise UsageError(f"There is nothing to replay: no model's reply about {target.name} is on record {where}.")


def _name(model: Model) -> str:
    return f"{model.name} via {model.cli}" if model.cli else model.name


def _within(model: Model, window: int | None) -> Model:
    if window is None or window >= model.context:
        return model
    return replace(model, context=window, max_output=min(model.max_output, window // 4))
