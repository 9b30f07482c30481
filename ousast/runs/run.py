"""A Run is a graph of Tasks. Its spending and its elapsed time are saved, so that a later process can resume it."""

import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from types import TracebackType
from typing import Self

from ousast.errors import Cancelled, CannotRun
from ousast.models.ledger import Ledger, drop_torn_line, index_file
from ousast.runs.attribution import attribution
from ousast.runs.registry import Registry, RunState
from ousast.runs.task import Graph, Task
from ousast.storage import write_atomically
from ousast.workspace import Workspace

SAVE_SECONDS = 2.0


class Run:
    """Opening a Run resumes the latest Run with this key, if that can be resumed, or else starts a new Run.

    `code_key` identifies the audited code. If the code has changed, a resumed Run keeps its bill, but its elapsed time
    restarts at zero. Leaving the `with` block without calling `finish` leaves the Run resumable.
    """

    def __init__(self, workspace: Workspace, key: str, code_key: str = "") -> None:
        with ExitStack() as held:
            registry = held.enter_context(closing(Registry(workspace)))
            with registry.exclusively():
                earlier = next((state for state in registry.runs(key)[:1] if state.resumable), None)
                state = earlier or registry.create(key)
                try:
                    held.enter_context(registry.hold(state.id))
                except BlockingIOError:
                    raise CannotRun(
                        f"The run {state.id} is already doing this in another process. "
                        f"Stop that one, or watch it with `ousast plane status {state.id}`."
                    ) from None
                registry.begin_attempt(state.id)
                _settle_dead_runs(workspace, registry)
            self.ledger = held.enter_context(closing(Ledger(workspace, state.id)))
            self.ledger.close_orphans()
            self._held = held.pop_all()
        self.id = state.id
        self.folder = registry.folder(state.id)
        self.resumed = earlier is not None
        key_file = self.folder / "code"
        is_same_code = not key_file.exists() or key_file.read_text() == code_key
        self.elapsed_before = state.elapsed if is_same_code else 0.0
        """The seconds that this Run had already spent on the same audited code before it was resumed."""
        registry.save(RunState(self.id, self.elapsed_before))
        write_atomically(key_file, code_key)
        self._workspace = workspace
        self._registry = registry
        self._graph = Graph([])
        self._started = time.monotonic()
        self._finished = threading.Event()
        self._clock = threading.Thread(target=self._keep_time, name="run-clock", daemon=True)
        self._clock.start()

    @property
    def announcement(self) -> str:
        return f"{'Resuming' if self.resumed else 'Starting'} run {self.id}"

    def execute(self, tasks: Sequence[Task], on_failure: Callable[[], None]) -> None:
        """Run each Task in its own thread once the Tasks before it have ended, and wait for all of them.

        When a Task raises, nothing further starts, `on_failure` is called to stop the other Tasks, and the error is
        raised after they have ended. A Task that raises Cancelled is merely unfinished.
        """
        self._graph = Graph(tasks)
        self._registry.plan(self.id, tasks)
        self._graph.run(partial(self._registry.note, self.id), on_failure)

    def more_may_come(self, task: str) -> bool:
        return self._graph.more_may_come(task)

    def finish(self, stop_reason: str, resumable: bool) -> None:
        """Record the end, write attribution.json and release the Run. Only the first call counts."""
        if self._finished.is_set():
            return
        self._finished.set()
        self._clock.join()
        with self._held:
            self._registry.save(RunState(self.id, self._elapsed(), stop_reason, resumable))
            attribution(self._workspace, self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        failed = isinstance(error, Exception) and not isinstance(error, Cancelled)
        self.finish("error" if failed else "interrupted", resumable=True)

    def _elapsed(self) -> float:
        return self.elapsed_before + time.monotonic() - self._started

    def _keep_time(self) -> None:
        while not self._finished.wait(SAVE_SECONDS):
            with suppress(sqlite3.Error):  # If the disk is full, the Tasks will report it.
                self._registry.save(RunState(self.id, self._elapsed()))


def _settle_dead_runs(workspace: Workspace, registry: Registry) -> None:
    """Write the missing ledger rows of killed Runs, since those Runs may never be resumed.

    If logs/index.jsonl ends in a partly written line, all Runs are checked, because it could belong to any of them.
    """
    was_torn = drop_torn_line(index_file(workspace))
    for run in (run for run in registry.runs() if was_torn or run.may_lack_rows):
        # A live Run writes its own rows, and a damaged Run must not block all later Runs.
        with (
            suppress(BlockingIOError, CannotRun, sqlite3.DatabaseError),
            registry.hold(run.id),
            closing(Ledger(workspace, run.id)) as ledger,
        ):
            if was_torn or ledger.has_orphans():
                ledger.close_orphans()
