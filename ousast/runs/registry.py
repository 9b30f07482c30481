"""The database in which a workspace records its Runs and their Tasks."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.models.ledger import runs_folder
from ousast.runs.task import Task, TaskStatus
from ousast.storage import Database, digest, locked
from ousast.workspace import Workspace

MIGRATIONS = (
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, key TEXT NOT NULL, attempt INTEGER NOT NULL DEFAULT 0,
        elapsed REAL NOT NULL DEFAULT 0, stop_reason TEXT, resumable INTEGER NOT NULL DEFAULT 1
    );
    CREATE TABLE tasks (
        run TEXT NOT NULL REFERENCES runs, name TEXT NOT NULL, model TEXT, status TEXT NOT NULL,
        PRIMARY KEY (run, name)
    )
    """,
)


class RunState(NamedTuple):
    id: str
    elapsed: float = 0.0
    stop_reason: str | None = None
    """Why the Run stopped. It is None while the Run is running, and also if it was killed."""
    resumable: bool = True

    @property
    def may_lack_rows(self) -> bool:
        """Whether some of the Run's conversations may be missing from logs/index.jsonl.

        That is so if it is running, was killed, or ended with an error, which may have been a full disk.
        """
        return self.stop_reason in (None, "error")


class TaskState(NamedTuple):
    name: str
    model: str | None
    status: TaskStatus


class Registry:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = runs_folder(workspace)
        self._database = Database(self._folder / "runs.sqlite", MIGRATIONS)

    def folder(self, run: str) -> Path:
        return self._folder / run

    def exclusively(self) -> AbstractContextManager[None]:
        return self._database.transaction()

    def hold(self, run: str) -> AbstractContextManager[None]:
        """Lock a Run for this process, or raise BlockingIOError if a process is already running it.

        Call this inside `exclusively`. Otherwise it could fail just because `is_live` holds the same lock for a moment.
        """
        return locked(self.folder(run) / ".lock", wait=False)

    def is_live(self, run: str) -> bool:
        try:
            with self.exclusively(), self.hold(run):
                return False
        except BlockingIOError:
            return True

    def runs(self, key: str | None = None) -> list[RunState]:
        """Return the Runs, the most recently opened first. A Run whose folder was deleted is left out."""
        rows = self._database.rows(
            "SELECT id, elapsed, stop_reason, resumable FROM runs WHERE key = coalesce(?, key) ORDER BY attempt DESC",
            None if key is None else digest(key),
        )
        return [RunState(*row) for row in rows if self.folder(row[0]).is_dir()]

    def create(self, key: str) -> RunState:
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        names = itertools.chain([stamp], (f"{stamp}-{number:02}" for number in itertools.count(2)))
        run = next(name for name in names if not self._database.row("SELECT 1 FROM runs WHERE id = ?", name))
        self._database.rows("INSERT INTO runs (id, key) VALUES (?, ?)", run, digest(key))
        return RunState(run)

    def begin_attempt(self, run: str) -> None:
        """Record that this Run is starting or resuming, so that `latest` names it.

        Any of its Tasks that an earlier process left running are marked as unfinished.
        """
        self._database.rows(
            "UPDATE runs SET attempt = (SELECT max(attempt) + 1 FROM runs), stop_reason = NULL WHERE id = ?",
            run,
        )
        self._database.rows(
            "UPDATE tasks SET status = ? WHERE run = ? AND status = ?", TaskStatus.UNFINISHED, run, TaskStatus.RUNNING
        )

    def save(self, state: RunState) -> None:
        self._database.rows(
            "UPDATE runs SET elapsed = ?, stop_reason = ?, resumable = ? WHERE id = ?", *state[1:], state.id
        )

    def plan(self, run: str, tasks: Sequence[Task]) -> None:
        self._database.many(
            "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?)",
            [(run, task.name, task.model, TaskStatus.PENDING) for task in tasks],
        )

    def note(self, run: str, task: str, status: TaskStatus) -> None:
        self._database.rows("UPDATE tasks SET status = ? WHERE run = ? AND name = ?", status, run, task)

    def tasks(self, run: str) -> list[TaskState]:
        rows = self._database.rows("SELECT name, model, status FROM tasks WHERE run = ? ORDER BY rowid", run)
        return [TaskState(name, model, TaskStatus(status)) for name, model, status in rows]

    def close(self) -> None:
        self._database.close()


@contextmanager
def find_run(workspace: Workspace, name: str) -> Iterator[tuple[Registry, RunState]]:
    """Open the registry and find a Run by its id, or `latest`. In a workspace without Runs, nothing is created."""
    none_yet = UsageError(f"There is no run in {workspace.root}. Start one with `ousast audit`, or give --workspace.")
    if not runs_folder(workspace).is_dir():
        raise none_yet
    with closing(Registry(workspace)) as registry:
        runs = registry.runs()
        if not runs:
            raise none_yet
        state = next((run for run in runs if name in ("latest", run.id)), None)
        if state is None:
            recent = ", ".join(run.id for run in runs[:5])
            raise UsageError(f"There is no run `{name}`. Give `latest`, or one of the recent ones: {recent}.")
        yield registry, state
