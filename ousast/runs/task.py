"""Runs a graph of Tasks, each in a thread of its own."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ousast.errors import Cancelled, UsageError

POLL_SECONDS = 0.1


class TaskStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    UNFINISHED = "unfinished"
    FAILED = "failed"


class Task(NamedTuple):
    """A Task is one named step of a Run."""

    name: str
    work: Callable[[], TaskStatus]
    after: tuple[str, ...] = ()
    """The Tasks that must end before this Task starts."""
    model: str | None = None
    follows: tuple[str, ...] = ()
    """The Tasks whose output this Task consumes while they run. It keeps working until they have all ended."""


def check_order(waits_for: Mapping[str, Sequence[str]]) -> None:
    """Raise UsageError if a Task waits for an unknown Task, or if Tasks wait for each other."""
    for name, others in waits_for.items():
        if unknown := set(others) - waits_for.keys():
            raise UsageError(f"The task `{name}` comes after `{min(unknown)}`, which is not a task of this run.")
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        raise UsageError(f"These tasks wait for each other: {' -> '.join(error.args[1])}.") from error


class Graph:
    """A graph runs Tasks in the order of their dependencies. It refuses an impossible order before any starts."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = {task.name: task for task in tasks}
        for task in tasks:
            if self._tasks[task.name] is not task:
                raise UsageError(f"Two tasks are named `{task.name}`.")
        check_order({task.name: task.after + task.follows for task in tasks})
        self._order = TopologicalSorter({task.name: task.after for task in tasks})
        self._order.prepare()
        self._unended = set(self._tasks)
        self._ended: queue.SimpleQueue[tuple[str, TaskStatus, BaseException | None]] = queue.SimpleQueue()
        self._running: set[str] = set()

    def run(self, note: Callable[[str, TaskStatus], None], on_failure: Callable[[], None]) -> None:
        try:
            while self._order.is_active():
                for name in self._order.get_ready():
                    note(name, TaskStatus.RUNNING)
                    threading.Thread(target=self._work, args=(name,), name=name, daemon=True).start()
                    self._running.add(name)
                if error := self._collect(note):
                    raise error
        except BaseException:
            self._unended &= self._running  # A Task that has not started by now never will.
            on_failure()
            while self._running:
                with suppress(Exception):  # On a full disk `note` fails, but every Task must still be waited for.
                    self._collect(note)
            raise

    def more_may_come(self, name: str) -> bool:
        """Return whether the named Task may get more input, because a Task in its `follows` has not ended yet."""
        return not self._unended.isdisjoint(self._tasks[name].follows)

    def _collect(self, note: Callable[[str, TaskStatus], None]) -> BaseException | None:
        """Wait briefly for a Task to end, and return its error if it has one.

        The wait is short so that Ctrl-C is noticed: a signal that lands on another thread does not wake this one.
        """
        try:
            name, status, error = self._ended.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None
        self._running.discard(name)
        self._unended.discard(name)
        self._order.done(name)
        note(name, status)
        return error

    def _work(self, name: str) -> None:
        try:
            self._ended.put((name, self._tasks[name].work(), None))
        except Cancelled:
            self._ended.put((name, TaskStatus.UNFINISHED, None))
        except BaseException as error:
            self._ended.put((name, TaskStatus.FAILED, error))
