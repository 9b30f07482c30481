"""Saves the result of each small piece of a Task's work, so that any later Run on the same target can reuse it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ousast.storage import Database
from ousast.workspace import Target

_MIGRATIONS = (
    """
    CREATE TABLE units (task TEXT, content TEXT, maker TEXT, result TEXT, PRIMARY KEY (task, content));
    CREATE TABLE failures (unit TEXT PRIMARY KEY, count INTEGER NOT NULL)
    """,
)


class Units(NamedTuple):
    """Stores the result of each small piece of work, such as the review of one file, under a hash of its input."""

    database: Database

    @classmethod
    def of(cls, target: Target) -> "Units":
        return cls(Database(target.folder / "units.db", _MIGRATIONS))

    def results(self, task: str, maker: str | None) -> dict[str, Any]:
        """Return the saved results of a Task, each under the hash of what was worked on.

        `maker` identifies a version of ousast's code, prompts and model. Only its results are returned, unless it is
        None.
        """
        query = "SELECT content, result FROM units WHERE task = ? AND maker = coalesce(?, maker)"
        return {content: json.loads(result) for content, result in self.database.rows(query, task, maker)}

    def save(self, task: str, maker: str, results: Mapping[str, object]) -> None:
        rows = [(task, content, maker, json.dumps(result)) for content, result in results.items()]
        self.database.many("INSERT OR REPLACE INTO units VALUES (?, ?, ?, ?)", rows)

    def failures(self, unit: str) -> int:
        """Return how many times a model gave up on this piece of work without finishing it."""
        return int((self.database.row("SELECT count FROM failures WHERE unit = ?", unit) or [0])[0])

    def note_failure(self, unit: str) -> None:
        self.database.rows("INSERT INTO failures VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", unit)
