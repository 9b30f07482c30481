"""Stores the model replies that were paid for (`Responses`), and the messages that a Run sent (`Recording`)."""

import json
import secrets
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import orjson

from ousast.models.conversation import Conversation, Message, Reply, decode, encode
from ousast.models.ledger import LaunchBill, Ledger, runs_folder
from ousast.models.model import Model
from ousast.storage import Database, digest
from ousast.workspace import Target, Workspace

_RESPONSE_MIGRATIONS = (
    """
    CREATE TABLE responses (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
    CREATE TABLE samples (
        opening TEXT NOT NULL, number INTEGER NOT NULL, run TEXT NOT NULL, holder TEXT, PRIMARY KEY (opening, number)
    )
    """,
)
_RECORDING_MIGRATIONS = (
    """
    CREATE TABLE turns (launch INTEGER NOT NULL, sample INTEGER NOT NULL, given TEXT NOT NULL);
    CREATE INDEX turns_by_launch ON turns (launch)
    """,
)


def request_key(model: Model, conversation: Conversation, sample: int) -> str:
    """Return the key under which the reply to this request is stored.

    The output limit is left out of the key. It varies with the budget, and a reply that it cut off is never stored.
    """
    way = f"{model.cli} CLI" if model.cli else model.api
    parameters = (model.name, model.provider, way, model.id, sample)
    return digest(json.dumps(parameters), conversation.fingerprints[-1])


class Responses:
    """Stores each model reply under a hash of the model, the messages and a sample number.

    The sample number tells apart independent answers to the same request.
    """

    def __init__(self, workspace: Workspace, run: str) -> None:
        self._database = Database(workspace.logs / "responses.sqlite", _RESPONSE_MIGRATIONS)
        self._run = run
        self._holder = secrets.token_hex(8)

    def get(self, key: str) -> Reply | None:
        row = self._database.row("SELECT reply FROM responses WHERE key = ?", key)
        reply = row and decode(row[0])
        return reply if isinstance(reply, Reply) else None

    def keep(self, key: str, reply: Reply) -> None:
        self._database.rows("INSERT OR IGNORE INTO responses VALUES (?, ?)", key, encode(reply))

    def take_sample(self, opening: str) -> int:
        """Return the sample number for a conversation whose first request has the key `opening`.

        If an earlier process of this Run left such a conversation unfinished, its number is taken, so that its stored
        replies are reused. Otherwise the number is new, and the model is asked afresh.
        """
        with self._database.transaction():
            left_open = "SELECT min(number) FROM samples WHERE opening = ?1 AND run = ?2 AND holder != ?3"
            unused = "SELECT count(*) FROM samples WHERE opening = ?1"
            (number,) = self._database.row(
                f"INSERT OR REPLACE INTO samples VALUES (?1, coalesce(({left_open}), ({unused})), ?2, ?3)"
                " RETURNING number",
                *(opening, self._run, self._holder),
            )
        return int(number)

    def end_sample(self, opening: str, number: int) -> None:
        self._database.rows("UPDATE samples SET holder = NULL WHERE opening = ? AND number = ?", opening, number)

    def close(self) -> None:
        self._database.close()


class RecordedTurn(NamedTuple):
    sample: int
    given: list[Message]
    """The messages that were added to the conversation since the previous reply."""


class Recording:
    """A recording holds the messages that one Run sent to models, so that a replay can look up the stored replies."""

    def __init__(self, target: Target, run: str) -> None:
        self._database = Database(self.path(target, run), _RECORDING_MIGRATIONS)

    @staticmethod
    def path(target: Target, run: str) -> Path:
        return runs_folder(target.workspace) / run / f"{target.name}.recording"

    def add(self, launch: int, sample: int, given: Sequence[Message]) -> None:
        stored = orjson.dumps([*map(encode, given)]).decode()
        self._database.rows("INSERT INTO turns VALUES (?, ?, ?)", launch, sample, stored)

    def launches(self) -> set[int]:
        return {launch for (launch,) in self._database.rows("SELECT DISTINCT launch FROM turns")}

    def turns(self, launch: int) -> list[RecordedTurn]:
        rows = self._database.rows("SELECT sample, given FROM turns WHERE launch = ? ORDER BY rowid", launch)
        return [RecordedTurn(sample, [*map(decode, orjson.loads(given))]) for sample, given in rows]

    def close(self) -> None:
        self._database.close()


class RecordedRun(NamedTuple):
    id: str
    units: list[LaunchBill]
    """The Run's conversations in which a model replied, each with its bill."""

    @classmethod
    def read(cls, target: Target, run: str) -> "RecordedRun":
        if not Recording.path(target, run).exists():
            return cls(run, [])
        with closing(Recording(target, run)) as recording, closing(Ledger(target.workspace, run)) as ledger:
            answered = recording.launches()
            return cls(run, [unit for unit in ledger.units(with_unsettled=False) if unit.launch in answered])
