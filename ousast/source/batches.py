"""Parsing many files: in this process when there is little to do, and otherwise on every core.

Workers are fresh, isolated interpreters. A fork is unsafe beside threads, and `multiprocessing` would put
the working directory, which may be the audited tree, on their import path.
"""

import gc
import os
import pickle
import selectors
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any, TypeVar

from ousast.errors import CannotRun
from ousast.sandbox.parallel import cores

BATCH_BYTES = 500_000

_MOST_WORKERS = 6  # One process stores what they find, and cannot keep up with more.
_POLL_SECONDS = 0.05
_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

Batch = dict[str, bytes]
Facts = TypeVar("Facts")
Parser = Callable[[str, bytes], Facts]


def parse_files(
    parser: Parser[Facts], sources: Iterable[tuple[str, bytes]], checkpoint: Callable[[], None]
) -> Generator[dict[str, Facts], None, None]:
    """The facts, a batch at a time and in no fixed order. `checkpoint` is called often, and may raise."""
    batches = _split(sources)
    first = next(batches, {})
    if sum(map(len, first.values())) < BATCH_BYTES:
        yield _parse(parser, first)
        return
    with ExitStack() as workers, selectors.DefaultSelector() as busy:
        idle: list[_Worker] = []

        def collect() -> list[dict[str, Facts]]:
            while not (ready := [key.data for key, _ in busy.select(_POLL_SECONDS)]):
                checkpoint()
            for worker in ready:
                busy.unregister(worker.answers)
            idle.extend(ready)
            return [worker.receive() for worker in ready]

        for batch in chain([first], batches):
            finished = collect() if len(busy.get_map()) == min(cores(), _MOST_WORKERS) else []
            worker = idle.pop() if idle else _Worker(workers)
            worker.send(parser, batch)
            busy.register(worker.answers, selectors.EVENT_READ, worker)
            yield from finished
        while busy.get_map():
            yield from collect()


def serve() -> None:
    gc.disable()  # Parsing makes no cycles, and looking for them takes a tenth of its time.
    with suppress(EOFError):
        while True:
            pickle.dump(_parse(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()


def _parse(parser: Parser[Facts], batch: Batch) -> dict[str, Facts]:
    return {file: parser(file, source) for file, source in batch.items()}


def _split(sources: Iterable[tuple[str, bytes]]) -> Iterator[Batch]:
    batch, size = {}, 0
    for file, source in sources:
        batch[file] = source
        size += len(source)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


class _Worker:
    """It is killed when `lifetime` ends."""

    def __init__(self, lifetime: ExitStack) -> None:
        package_folder = __file__.rsplit("/", __name__.count(".") + 1)[0]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _WORKER, *filter(os.path.isabs, sys.path), package_folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # A Ctrl-C that reached it first would look like a failure.
        )
        lifetime.callback(self._end)
        assert self._process.stdout
        self.answers = self._process.stdout
        self._files: list[str] = []

    def send(self, parser: Parser[Any], batch: Batch) -> None:
        assert self._process.stdin
        self._files = list(batch)
        with suppress(BrokenPipeError):  # `receive` reports a worker that has died.
            pickle.dump((parser, batch), self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> dict[str, Any]:
        try:
            parsed: dict[str, Any] = pickle.load(self.answers)
        except (EOFError, pickle.UnpicklingError):
            complaint = self._end().decode(errors="replace")[-500:]
            raise CannotRun(f"Parsing failed between {self._files[0]!r} and {self._files[-1]!r}. {complaint}") from None
        return parsed

    def _end(self) -> bytes:
        """Returns what it wrote to stderr."""
        if self.answers.closed:
            return b""
        self._process.kill()
        return self._process.communicate()[1]
