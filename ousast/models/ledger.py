"""Records what models cost. A Run's SQLite journal has every call, and logs/index.jsonl has every conversation."""

import json
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from ousast import formats
from ousast.models.billing import Bill, Spender, total
from ousast.storage import Database, locked, require_room
from ousast.workspace import Workspace

MIGRATIONS = (
    """
    CREATE TABLE launches (
        id INTEGER PRIMARY KEY, task TEXT NOT NULL, agent NOT NULL, kind TEXT NOT NULL,
        backend TEXT NOT NULL, model TEXT NOT NULL, started TEXT NOT NULL,
        served_model TEXT, record TEXT NOT NULL, has_row INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY, launch INTEGER NOT NULL REFERENCES launches,
        bill TEXT NOT NULL, settled INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX calls_by_launch ON calls (launch)
    """,
    "UPDATE calls SET bill = json_insert(bill, '$[#]', NULL)",  # This adds Bill.saved to older bills.
    "ALTER TABLE launches ADD COLUMN source TEXT NOT NULL DEFAULT 'provider'",
)
_CALLS = "calls JOIN launches ON launches.id = launch"
_BILLS = "'[' || coalesce(group_concat(bill), '') || ']'"
"""This SQL joins the bills of the selected model calls into one JSON array. Decoding them singly would be too slow."""


@dataclass
class LaunchRecord:
    """A launch record says what happened in one conversation with a model. The code that runs it fills this in."""

    turns: int = 0
    turn_soft_cap: int | None = None
    turn_capped: bool = False
    probes: int = 0
    probe_seconds: float = 0.0
    probe_diagnostics: int = 0
    first_probe_seconds: float | None = None
    testcases: int = 0
    outcome: str = "done"
    card: str | None = None
    harness: str | None = None
    findings: list[str] = field(default_factory=list)
    """The ids of the findings that the model found or was asked about in this conversation."""
    continued: bool = False
    """Whether the agent carries on with the same work in a later conversation."""
    sample: int = 0
    reused_calls: int = 0
    via_cli: bool = False
    """Whether an agent CLI made the calls. The backend's name does not show this: `gemini` is both an API and a CLI."""


class Spend(NamedTuple):
    calls: int
    tokens: int
    """The number of tokens, including cached ones, as --max-tokens counts them."""
    usd: float | None
    estimated: bool


class LaunchBill(NamedTuple):
    """A launch bill is one conversation with a model, together with what it has cost so far."""

    launch: int
    task: str
    agent: int | str
    model: str
    record: LaunchRecord
    ended: bool
    """Whether the conversation is over and its row has been written to logs/index.jsonl."""
    bill: Bill
    backend: str


def runs_folder(workspace: Workspace) -> Path:
    return workspace.logs / "runs"


def index_file(workspace: Workspace) -> Path:
    return workspace.logs / "index.jsonl"


class Ledger:
    """The ledger records the cost of one Run's model calls.

    Each call is recorded at its highest possible cost before it is sent, and corrected afterwards. So if the process is
    killed, the bill can be too high but never too low.
    """

    def __init__(self, workspace: Workspace, run: str) -> None:
        self._run = run
        self._index = index_file(workspace)
        self._folder = runs_folder(workspace) / run
        self._journal = Database(self._folder / "ledger.sqlite", MIGRATIONS)
        self._lock = threading.Lock()
        spent = self._journal.rows(f"SELECT task, model, {_BILLS} FROM {_CALLS} GROUP BY 1, 2 ORDER BY min(calls.id)")
        self._settled = {Spender(task, model): _sum(bills) for task, model, bills in spent}

    def settled(self) -> Mapping[Spender, Bill]:
        """Return the Run's bill for each Task and model, without the calls that this process is still waiting for."""
        return self._settled

    def spent(self) -> Spend:
        bill = total(self._settled.values())
        return Spend(bill.calls, bill.all_tokens, bill.usd, bill.estimated)

    def open_launch(self, task: str, agent: int | str, kind: str, backend: str, model: str) -> int:
        started = datetime.now(UTC).isoformat(timespec="seconds")
        (launch,) = self._journal.row(
            "INSERT INTO launches (task, agent, kind, backend, model, started, record)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(task, agent, kind, backend, model, started, json.dumps(vars(LaunchRecord()))),
        )
        return int(launch)

    def reserve(self, launch: int, record: LaunchRecord, worst: Bill) -> int:
        # Check first, because the journal may still take a line when there is no room to keep the reply.
        require_room(self._folder)
        with self._journal.transaction():
            self._save(launch, record)
            (call,) = self._journal.row(
                "INSERT INTO calls (launch, bill) VALUES (?, ?) RETURNING id", launch, json.dumps(worst)
            )
        return int(call)

    def settle(self, call: int, bill: Bill, served_model: str | None) -> None:
        with self._journal.transaction():
            (launch,) = self._journal.row(
                "UPDATE calls SET bill = ?, settled = 1 WHERE id = ? RETURNING launch", json.dumps(bill), call
            )
            spender = self._note_server(launch, served_model)
        with self._lock:  # The mapping is replaced and never changed, so that readers need no lock.
            self._settled = self._settled | {spender: self._settled.get(spender, Bill()).plus(bill)}

    def restate(self, launch: int, bill: Bill, served_model: str | None, source: str) -> None:
        """Replace the bills of all model calls in a conversation with one bill.

        This is for agent CLIs, which report costs late or only as totals. Do not call it while another thread may be in
        `settle` for the same Task.
        """
        with self._lock, self._journal.transaction():
            self._journal.rows("DELETE FROM calls WHERE launch = ?", launch)
            self._journal.rows("INSERT INTO calls (launch, bill, settled) VALUES (?, ?, 1)", launch, json.dumps(bill))
            self._journal.rows("UPDATE launches SET source = ? WHERE id = ?", source, launch)
            spender = self._note_server(launch, served_model)
            query = f"SELECT {_BILLS} FROM {_CALLS} WHERE settled AND task = ? AND model = ?"
            self._settled = self._settled | {spender: _sum(*self._journal.row(query, *spender))}

    def release(self, call: int) -> None:
        """Delete the record of a model call that is known to have cost nothing."""
        self._journal.rows("DELETE FROM calls WHERE id = ?", call)

    def close_launch(self, launch: int, record: LaunchRecord) -> None:
        self._save(launch, record)
        append(self._index, self._row(launch, record))
        self._mark_written(launch)

    def has_orphans(self) -> bool:
        """Return whether any of the Run's conversations still lacks its row in logs/index.jsonl."""
        return bool(self._journal.row("SELECT 1 FROM launches WHERE NOT has_row"))

    def close_orphans(self) -> None:
        """Clean up after a dead process: bill its open calls as reserved, and add the missing rows to logs/index.jsonl.

        That file is read to see which rows are missing, because the journal's `has_row` can be wrong either way after a
        kill or a power cut. Only the process that holds the Run's lock may call this.
        """
        self._journal.rows("UPDATE calls SET settled = 1 WHERE NOT settled")
        launches = self._journal.rows("SELECT id, has_row FROM launches")
        written = _launches_in(self._index, self._run) if launches else set()
        for launch, had_row in launches:
            if launch not in written:
                record = json.loads(self._journal.row("SELECT record FROM launches WHERE id = ?", launch)[0])
                self.close_launch(launch, LaunchRecord(**record | ({} if had_row else {"outcome": "interrupted"})))
            elif not had_row:
                self._mark_written(launch)

    def units(self, *, with_unsettled: bool) -> list[LaunchBill]:
        """Return each conversation of the Run with its bill.

        `with_unsettled` adds what unfinished calls have reserved.
        """
        own_bills = f"SELECT {_BILLS} FROM calls WHERE launch = launches.id AND (settled OR ?)"
        query = f"SELECT id, task, agent, model, record, has_row, ({own_bills}), backend FROM launches ORDER BY id"
        return [
            LaunchBill(launch, task, agent, model, LaunchRecord(**json.loads(record)), ended, _sum(bills), backend)
            for launch, task, agent, model, record, ended, bills, backend in self._journal.rows(query, with_unsettled)
        ]

    def open_rows(self) -> list[dict[str, Any]]:
        """Return a provisional ledger row for each conversation that is not in logs/index.jsonl yet."""
        launches = self._journal.rows("SELECT id, record FROM launches WHERE NOT has_row")
        return [self._row(launch, LaunchRecord(**json.loads(record))) for launch, record in launches]

    def close(self) -> None:
        self._journal.close()

    def _note_server(self, launch: int, served_model: str | None) -> Spender:
        update = "UPDATE launches SET served_model = coalesce(?, served_model) WHERE id = ? RETURNING task, model"
        return Spender(*self._journal.row(update, served_model, launch))

    def _save(self, launch: int, record: LaunchRecord) -> None:
        self._journal.rows("UPDATE launches SET record = ? WHERE id = ?", json.dumps(vars(record)), launch)

    def _mark_written(self, launch: int) -> None:
        self._journal.rows("UPDATE launches SET has_row = 1 WHERE id = ?", launch)

    def _row(self, launch: int, record: LaunchRecord) -> dict[str, Any]:
        columns = ("task", "agent", "kind", "backend", "model", "served_model", "started")
        source, *values = self._journal.row(f"SELECT source, {', '.join(columns)} FROM launches WHERE id = ?", launch)
        bill = _sum(*self._journal.row(f"SELECT {_BILLS} FROM calls WHERE launch = ?", launch))
        return {
            "run": self._run,
            "launch": launch,
            **dict(zip(columns, values, strict=True)),
            "calls": bill.calls,
            "tokens": bill.tokens._asdict(),
            "usd": bill.usd,
            "cache_saved_usd": bill.saved,
            "estimated": bill.estimated,
            "source": "reservation" if bill.estimated else source,
            **vars(record),
            "format": formats.LEDGER_ROW,
        }


def _sum(bills: str) -> Bill:
    return total(orjson.loads(bills))


_LONGEST_ROW = 1 << 20


def append(index: Path, row: Mapping[str, Any]) -> None:
    """Append a row to logs/index.jsonl, which many processes share. If the disk fills, remove the partial row."""
    with locked(index), index.open("a+b", buffering=0) as file:
        size = file.tell()
        left = json.dumps(row).encode() + b"\n"
        if size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n":  # The last row was only partly written.
            left = b"\n" + left
        try:
            while left:
                left = left[file.write(left) :]
        except OSError:
            file.truncate(size)
            raise


def drop_torn_line(index: Path) -> bool:
    """Remove a partly written last row from logs/index.jsonl, and return whether there was such a row."""
    if not index.exists():
        return False
    with locked(index), index.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _LONGEST_ROW))
        piece = file.read().rpartition(b"\n")[2]
        if is_torn := bool(piece) and not _parsed(piece):
            file.truncate(size - len(piece))
        return is_torn


def _launches_in(index: Path, run: str) -> set[int]:
    if not index.exists():
        return set()
    with index.open("rb") as lines:
        rows = map(_parsed, filter(lambda line: run.encode() in line, lines))
        return {row["launch"] for row in rows if row.get("run") == run and isinstance(row.get("launch"), int)}


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return row if isinstance(row := json.loads(line), dict) else {}
    except (ValueError, RecursionError):
        return {}
