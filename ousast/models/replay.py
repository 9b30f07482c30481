"""What a Run told its models, and a client that repeats the Run from that and the cached replies."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ousast.models.conversation import Conversation, Message, Reply, decode, encode
from ousast.models.failures import RecordingEnded, ReplayMiss
from ousast.models.launch import Client, Launch, Ticket
from ousast.models.ledger import LaunchBill, LaunchRecord, Ledger, runs_folder
from ousast.models.model import Model
from ousast.models.responses import Responses, request_key
from ousast.models.routing import Routes
from ousast.storage import Database
from ousast.workspace import Target

_MIGRATIONS = (
    """
    CREATE TABLE turns (launch INTEGER NOT NULL, sample INTEGER NOT NULL, given TEXT NOT NULL);
    CREATE INDEX turns_by_launch ON turns (launch)
    """,
)


class RecordedTurn(NamedTuple):
    sample: int
    given: list[Message]
    """What was added to the conversation since the reply before."""


class Recording:
    """Holds only the turns whose replies are in the cache."""

    def __init__(self, target: Target, run: str) -> None:
        self._database = Database(self.path(target, run), _MIGRATIONS)

    @staticmethod
    def path(target: Target, run: str) -> Path:
        return runs_folder(target.workspace) / run / f"{target.name}.recording"

    def add(self, launch: int, sample: int, given: Sequence[Message]) -> None:
        self._database.rows("INSERT INTO turns VALUES (?, ?, ?)", launch, sample, json.dumps([*map(encode, given)]))

    def launches(self) -> set[int]:
        return {launch for (launch,) in self._database.rows("SELECT DISTINCT launch FROM turns")}

    def turns(self, launch: int) -> list[RecordedTurn]:
        rows = self._database.rows("SELECT sample, given FROM turns WHERE launch = ? ORDER BY rowid", launch)
        return [RecordedTurn(sample, [*map(decode, json.loads(given))]) for sample, given in rows]

    def close(self) -> None:
        self._database.close()


class RecordedRun(NamedTuple):
    id: str
    units: list[LaunchBill]
    """The launches that got a reply."""

    @classmethod
    def read(cls, target: Target, run: str) -> "RecordedRun":
        if not Recording.path(target, run).exists():
            return cls(run, [])
        with closing(Recording(target, run)) as recording, closing(Ledger(target.workspace, run)) as ledger:
            answered = recording.launches()
            return cls(run, [unit for unit in ledger.units(with_unsettled=False) if unit.launch in answered])


class ReplayLaunch(Launch):
    """Keeps a conversation of its own, since fuzzing gives other cards and tool results on every night."""

    def __init__(self, ticket: Ticket, turns: list[RecordedTurn], responses: Responses) -> None:
        super().__init__(ticket)
        self.turns = turns
        self._responses = responses
        self._as_recorded: Conversation | None = None

    def _reply_to(self, conversation: Conversation) -> Reply:
        if self.record.turns == len(self.turns):
            raise RecordingEnded("The recorded run went no further.")
        recorded = self._as_recorded = self._as_recorded or Conversation(conversation.system, conversation.tools)
        self.record.sample, given = self.turns[self.record.turns]
        for message in given:
            recorded.add(message)
        reply = self._responses.get(request_key(self.ticket.model, recorded, self.record.sample))
        if reply is None:
            raise ReplayMiss(
                f"The replay missed: turn {self.record.turns + 1} of a launch of the task `{self.ticket.task}` has no"
                f" cached reply from `{self.ticket.model.name}`. The model, its settings or ousast's prompts have"
                " changed, or logs/responses.sqlite was deleted. No model was called."
            )
        recorded.add(reply)
        self.record.reused_calls += 1
        return reply


class ReplayClient(Client[ReplayLaunch]):
    """Has no way to reach a provider."""

    def __init__(
        self, routes: Routes, ledger: Ledger, responses: Responses, recording: Recording, units: Sequence[LaunchBill]
    ) -> None:
        super().__init__(routes, ledger)
        self._responses = responses
        self._recording = recording
        self._left = {task: [unit for unit in units if unit.task == task] for task in routes.tasks}

    def recorded(self, task: str) -> list[LaunchBill]:
        return list(self._left[task])

    def _model_for(self, task: str, record: LaunchRecord) -> Model:
        unit, models = self._next_like(task, record), self.routes.tasks[task].models
        return next((model for model in models if unit and model.backend == unit.backend), models[0])

    def _begin(self, ticket: Ticket) -> ReplayLaunch:
        if unit := self._next_like(ticket.task, ticket.record):
            self._left[ticket.task].remove(unit)
        return ReplayLaunch(ticket, self._recording.turns(unit.launch) if unit else [], self._responses)

    def _next_like(self, task: str, asked: LaunchRecord) -> LaunchBill | None:
        on_the_card = (unit for unit in self._left[task] if unit.record.card == asked.card)
        return next((unit for unit in on_the_card if set(asked.findings) <= set(unit.record.findings)), None)
