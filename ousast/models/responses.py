"""Replies that were paid for, kept by the hash of the model, the messages, the parameters and the sample number."""

import json
import secrets

from ousast.models.conversation import Conversation, Reply, decode, encode
from ousast.models.model import Model
from ousast.storage import Database, digest
from ousast.workspace import Workspace

_MIGRATIONS = (
    """
    CREATE TABLE responses (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
    CREATE TABLE samples (
        opening TEXT NOT NULL, number INTEGER NOT NULL, run TEXT NOT NULL, holder TEXT, PRIMARY KEY (opening, number)
    )
    """,
)


def request_key(model: Model, conversation: Conversation, sample: int) -> str:
    """The output limit is left out: it follows the budget, and a reply that met it is not kept."""
    way = f"{model.cli} CLI" if model.cli else model.api
    parameters = (model.name, model.provider, way, model.id, sample)
    return digest(json.dumps(parameters), conversation.fingerprints[-1])


class Responses:
    def __init__(self, workspace: Workspace, run: str) -> None:
        self._database = Database(workspace.logs / "responses.sqlite", _MIGRATIONS)
        self._run = run
        self._holder = secrets.token_hex(8)

    def get(self, key: str) -> Reply | None:
        row = self._database.row("SELECT reply FROM responses WHERE key = ?", key)
        reply = row and decode(row[0])
        return reply if isinstance(reply, Reply) else None

    def keep(self, key: str, reply: Reply) -> None:
        self._database.rows("INSERT OR IGNORE INTO responses VALUES (?, ?)", key, encode(reply))

    def take_sample(self, opening: str) -> int:
        """A number that no session with this first request has had, or that of one which this Run left open."""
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
