"""Parses many files: in this process when there is little to do, and otherwise in several worker processes.

Each worker is a new Python process. Forking is unsafe while threads run. `multiprocessing` would put the working
directory, which may be the audited tree, on the workers' import path.

Some text makes a parser hang where Python cannot interrupt it, so a timer kills a worker that takes too long.
"""

import gc
import os
import pickle
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

from ousast.errors import CannotRun
from ousast.sandbox.parallel import cores

BATCH_BYTES = 500_000

_MOST_WORKERS = 6  # A single process stores the results, and cannot keep up with more workers.
_POLL_SECONDS = 0.05
_SECONDS, _SECONDS_PER_BYTE = 4, 2e-5  # The processor time that one file may take.
_LONGEST_PATH = 4096
_PARSER_DEATHS = (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT)
_WORKER = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"

Batch = dict[str, bytes]
Facts = TypeVar("Facts")
Parser = Callable[[str, bytes], Facts]


def parse_files(
    parser: Parser[Facts],
    sources: Iterable[tuple[str, bytes]],
    checkpoint: Callable[[], None],
    *,
    may_stall: bool = False,
) -> Generator[dict[str, Facts], None, None]:
    """Yield the parser's result for each file, a batch at a time and in no fixed order.

    `checkpoint` is called often, and may raise to stop the work. If a file hangs or crashes a worker, its result is
    that of an empty file, with `cut_short` set.
    """
    batches = _split(sources)
    first = next(batches, {})
    size = sum(map(len, first.values()))
    if size < BATCH_BYTES and not (size and may_stall):
        yield {file: parser(file, source) for file, source in first.items()}
        return
    with ExitStack() as workers, selectors.DefaultSelector() as busy:
        idle: list[_Worker] = []

        def start(batch: Batch) -> None:
            worker = idle.pop() if idle else _Worker(workers)
            worker.send(parser, batch)
            busy.register(worker.answers, selectors.EVENT_READ, worker)

        def collect() -> dict[str, Facts]:
            while not (ready := busy.select(_POLL_SECONDS)):
                checkpoint()
            worker: _Worker = busy.unregister(ready[0][0].fileobj).data
            try:
                parsed = worker.receive()
            except _ParserDied as death:
                start({file: source for file, source in worker.batch.items() if file != death.file})
                empty: Any = parser(death.file, b"")
                return {death.file: empty._replace(cut_short=True)}
            idle.append(worker)
            return parsed

        for batch in chain([first], batches):
            finished: dict[str, Facts] = {}
            while len(busy.get_map()) == min(cores(), _MOST_WORKERS):
                finished |= collect()
            start(batch)
            yield finished
        while busy.get_map():
            yield collect()


def serve(bookmark: int) -> None:
    """Be a worker process: parse each batch of files that arrives on stdin, and write the results to stdout."""
    gc.disable()  # Automatic collection would take a tenth of the time. One collection per batch is enough.
    with suppress(EOFError):
        while True:
            parser, batch = pickle.load(sys.stdin.buffer)
            pickle.dump(dict(_parse(parser, batch, bookmark)), sys.stdout.buffer)
            sys.stdout.flush()
            gc.collect(0)


def _parse(parser: Parser[Facts], batch: Batch, bookmark: int) -> Iterator[tuple[str, Facts]]:
    for file, source in batch.items():
        os.pwrite(bookmark, os.fsencode(file) + b"\0", 0)
        signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_PER_BYTE * len(source))
        yield file, parser(file, source)
    signal.setitimer(signal.ITIMER_PROF, 0)


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Kill this worker process if the block takes more than `seconds` of CPU time. Outside a worker, do nothing."""
    left, _ = signal.getitimer(signal.ITIMER_PROF)
    signal.setitimer(signal.ITIMER_PROF, min(left, seconds))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)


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


class _ParserDied(Exception):
    def __init__(self, file: str) -> None:
        self.file = file


class _Worker:
    """A process that parses batches of files. It is killed when the ExitStack `lifetime` closes."""

    def __init__(self, lifetime: ExitStack) -> None:
        from tempfile import TemporaryFile  # Most commands start no worker.

        package_folder = __file__.rsplit("/", __name__.count(".") + 1)[0]
        path = [*filter(os.path.isabs, sys.path), package_folder]
        self._bookmark = lifetime.enter_context(TemporaryFile()).fileno()  # noqa: SIM115
        """A temporary file in which the worker names the file that it is parsing, so a crash can be traced to it."""
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _WORKER, str(self._bookmark), *path],
            pass_fds=[self._bookmark],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # A worker that Ctrl-C ended before its parent would look like a failure.
        )
        lifetime.callback(self._end)
        assert self._process.stdout
        self.answers = self._process.stdout
        self.batch: Batch = {}

    def send(self, parser: Parser[Any], batch: Batch) -> None:
        assert self._process.stdin
        self.batch = batch
        with suppress(BrokenPipeError):  # `receive` reports a worker that has died.
            pickle.dump((parser, batch), self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> dict[str, Any]:
        try:
            parsed: dict[str, Any] = pickle.load(self.answers)
        except (EOFError, pickle.UnpicklingError):
            complaint = self._end().decode(errors="replace")[-500:]
            file = os.fsdecode(os.pread(self._bookmark, _LONGEST_PATH, 0).partition(b"\0")[0])
            if self._process.returncode in _PARSER_DEATHS and file in self.batch:
                raise _ParserDied(file) from None
            raise CannotRun(f"Parsing failed{f' at {file!r}' if file else ''}. {complaint}") from None
        return parsed

    def _end(self) -> bytes:
        """Kill the worker, and return what it wrote to stderr."""
        if self.answers.closed:
            return b""
        self._process.kill()
        return self._process.communicate()[1]
