import json
from contextlib import ExitStack, closing

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from ousast.models.budget import ceiling_for
from ousast.models.client import MeteredClient
from ousast.models.config import load_config
from ousast.models.conversation import Conversation, ToolSpec
from ousast.models.ledger import Ledger
from ousast.workspace import Workspace


class Rig:
    """A metered client in front of a scripted provider."""

    def __init__(self, folder, provider, ledger, max_usd, max_tokens):
        self.provider = provider
        self.ledger = ledger
        self.index = folder / "logs/index.jsonl"
        self.model = load_config(provider.config(folder)).resolve("scripted")
        self.client = MeteredClient(self.model, ceiling_for(self.model, max_usd, max_tokens), ledger)

    def conversation(self, text="Find the bug."):
        conversation = Conversation("You audit C.", [ToolSpec("read", "Read code.", {"type": "object"})])
        conversation.add_user(text)
        return conversation

    def launch(self, agent=1):
        return self.client.launch(task="agents", agent=agent)

    def ask(self, conversation=None):
        with self.launch() as launch:
            return launch.ask(conversation or self.conversation())

    def rows(self):
        return [json.loads(line) for line in self.index.read_text().splitlines()]


@pytest.fixture
def rig(tmp_path):
    """Takes a script, or the steps to play in order; the last one repeats."""
    with ExitStack() as stack:

        def build(*steps, max_usd=None, max_tokens=None, **options):
            left = list(steps)
            script = steps[0] if callable(steps[0]) else lambda _: left.pop(0) if len(left) > 1 else left[0]
            provider = stack.enter_context(ScriptedProvider(script, **options))
            ledger = stack.enter_context(closing(Ledger(Workspace(tmp_path), "run")))
            return Rig(tmp_path, provider, ledger, max_usd, max_tokens)

        yield build
