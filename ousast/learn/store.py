"""The database of labelled examples, embeddings and scoring prompts. Code and prompts are keyed by their hashes."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson

from ousast.errors import UsageError
from ousast.learn.examples import Example, Excerpt, Source, identities, reconciled
from ousast.learn.program import CompiledProgram
from ousast.models.ledger import LaunchBill
from ousast.storage import Database, digest, write_atomically
from ousast.workspace import Workspace

_MIGRATIONS = (
    """
    CREATE TABLE excerpts (hash TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE examples (
        batch TEXT NOT NULL, repository TEXT NOT NULL, family TEXT NOT NULL, flawed INT NOT NULL, source TEXT NOT NULL,
        excerpt TEXT NOT NULL REFERENCES excerpts, line INT, origin TEXT NOT NULL
    );
    CREATE INDEX examples_by_batch ON examples (batch);
    CREATE TABLE marks (repository TEXT, mark TEXT, PRIMARY KEY (repository, mark));
    CREATE TABLE embeddings (model TEXT, excerpt TEXT, vector BLOB NOT NULL, PRIMARY KEY (model, excerpt));
    CREATE TABLE receipts (request TEXT PRIMARY KEY, outcome TEXT NOT NULL, prompt INT, cached INT, usd REAL);
    CREATE TABLE programs (hash TEXT PRIMARY KEY, program TEXT NOT NULL)
    """,
)
_BY_AGE = {"latest": 0, "previous": 1}


class PastCost(NamedTuple):
    """What a model request cost when it was paid for. It is kept here because the store of replies holds no costs."""

    outcome: str
    prompt: int
    cached: int | None
    usd: float | None


class Store:
    def __init__(self, workspace: Workspace) -> None:
        if not (ignore := workspace.logs / ".gitignore").exists():
            write_atomically(ignore, "*\n")
        self._database = Database(self.path(workspace), _MIGRATIONS)

    @staticmethod
    def path(workspace: Workspace) -> Path:
        return workspace.logs / "learn.sqlite"

    def close(self) -> None:
        self._database.close()

    def replace(self, batch: str, examples: Sequence[Example]) -> None:
        """Replace a batch, which is all the examples from one target's findings, one commit or one file."""
        with self._database.transaction():
            self._database.rows("DELETE FROM examples WHERE batch = ?", batch)
            for repository, family, flawed, source, (text, line), origin in examples:
                self._database.rows("INSERT OR IGNORE INTO excerpts VALUES (?, ?)", digest(text), text)
                row = (batch, repository, family, flawed, source, digest(text), line, origin)
                self._database.rows("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def batches(self) -> dict[str, int]:
        """Return the number of examples in each batch."""
        return dict(self._database.rows("SELECT batch, count(*) FROM examples GROUP BY batch"))

    def batch(self, name: str) -> list[Example]:
        return self._select("WHERE batch = ?", name)

    def examples(self) -> list[Example]:
        """Return all examples, without duplicates. A repository that has several names appears under only one."""
        names = self.identities()
        return reconciled(example._replace(repository=names[example.repository]) for example in self._select(""))

    def mark(self, repository: str, marks: Iterable[str]) -> None:
        self._database.many("INSERT OR IGNORE INTO marks VALUES (?, ?)", ((repository, mark) for mark in marks))

    def identities(self, *further_names: str) -> dict[str, str]:
        names = [name for (name,) in self._database.rows("SELECT DISTINCT repository FROM examples")]
        marks: dict[str, set[str]] = {name: set() for name in (*names, *further_names)}
        for name, mark in self._database.rows("SELECT * FROM marks"):
            marks.setdefault(name, set()).add(mark)
        return identities(marks)

    def excerpts(self, hashes: Sequence[str]) -> list[str]:
        query = "SELECT text FROM excerpts WHERE hash IN (SELECT value FROM json_each(?))"
        return [text for (text,) in self._database.rows(query, orjson.dumps(hashes).decode())]

    def vector(self, model: str, text: str) -> Sequence[float] | None:
        row = self._database.row("SELECT vector FROM embeddings WHERE model = ? AND excerpt = ?", model, digest(text))
        return array("f", row[0]) if row else None

    def keep_vectors(self, model: str, vectors: Mapping[str, Sequence[float]]) -> None:
        rows = ((model, digest(text), array("f", vector).tobytes()) for text, vector in vectors.items())
        self._database.many("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)", rows)

    def past_cost(self, request: str) -> PastCost | None:
        row = self._database.row("SELECT outcome, prompt, cached, usd FROM receipts WHERE request = ?", request)
        return PastCost(*row) if row else None

    def past_outcome(self, request: str) -> str | None:
        return cost.outcome if (cost := self.past_cost(request)) else None

    def keep_costs(self, units: Iterable[LaunchBill]) -> None:
        """Save the cost of each request that the provider answered.

        In these Runs, `record.card` is the request's key.
        """
        rows = (
            (unit.record.card, unit.record.outcome, unit.bill.prompt, unit.bill.tokens.cached_input, unit.bill.usd)
            for unit in units
            if unit.record.card and unit.record.turns > unit.record.reused_calls
        )
        self._database.many("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", rows)

    def keep_program(self, program: CompiledProgram) -> None:
        self._database.rows("INSERT OR REPLACE INTO programs VALUES (?, ?)", program.id, program.as_text())

    def programs(self) -> list[CompiledProgram]:
        """Return the scoring prompts that `ousast learn compile` has chosen, the latest first."""
        rows = self._database.rows("SELECT program FROM programs ORDER BY rowid DESC")
        return [CompiledProgram.from_text(text) for (text,) in rows]

    def program(self, name: str) -> CompiledProgram:
        """Return the scoring prompt that is named by `latest`, `previous` or the start of an id."""
        if not (programs := self.programs()):
            raise UsageError("No program has been compiled in this workspace. Run `ousast learn compile`.")
        found = programs[_BY_AGE[name] :][:1] if name in _BY_AGE else [p for p in programs if p.id.startswith(name)]
        if len(found) != 1:
            raise UsageError(f"`{name}` names {len(found) or 'no'} programs. `ousast learn programs` lists them.")
        return found[0]

    def _select(self, clause: str, *values: object) -> list[Example]:
        columns = "repository, family, flawed, source, text, line, origin"
        query = f"SELECT {columns} FROM examples JOIN excerpts ON hash = excerpt {clause} ORDER BY batch, origin"
        return [
            Example(repository, family, bool(flawed), Source(source), Excerpt(text, line), origin)
            for repository, family, flawed, source, text, line, origin in self._database.rows(query, *values)
        ]
