"""Test equipment: the metered client in front of a scripted provider, without an audit around it."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.scripted_provider import MODEL, Json
from ousast.agents.model_plan import ModelPlan
from ousast.models.billing import Ceiling
from ousast.models.client import Client, Launch
from ousast.models.config import load_config
from ousast.models.conversation import Conversation, Reply, ToolSpec
from ousast.models.jobs import ModelJob
from ousast.models.ledger import index_file
from ousast.models.routing import route
from ousast.runs.run import Run
from ousast.workspace import Target, Workspace

READ = ToolSpec("read", "Read code.", {"type": "object", "properties": {"ref": {"type": "string"}}})


class Rig(NamedTuple):
    workspace: Workspace
    run: Run
    client: Client
    said: list[str]

    @staticmethod
    def conversation(text: str = "Find the bug.") -> Conversation:
        conversation = Conversation("You audit C.", [READ])
        conversation.add_user(text)
        return conversation

    def launch(self, agent: str = "agent-1", task: ModelJob = ModelJob.AGENTS) -> AbstractContextManager[Launch]:
        return self.client.launch(task, agent)

    def ask(self, conversation: Conversation | None = None, task: ModelJob = ModelJob.AGENTS) -> Reply:
        with self.launch(task=task) as launch:
            return launch.ask(conversation or self.conversation())

    def rows(self) -> list[Json]:
        return [json.loads(line) for line in index_file(self.workspace).read_text().splitlines()]


@contextmanager
def open_rig(folder: Path, config: Path, ceiling: Ceiling) -> Iterator[Rig]:
    """A second rig in the same folder resumes the first one's Run."""
    workspace, said = Workspace(folder), list[str]()
    model_plan = ModelPlan(route(load_config(config), MODEL, ceiling), 1, None)
    with ExitStack() as held:
        run = held.enter_context(Run(workspace, "rig"))
        client = held.enter_context(model_plan.client(Target(workspace, "rig", folder), run, said.append))
        yield Rig(workspace, run, client, said)
