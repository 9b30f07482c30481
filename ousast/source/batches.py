"""Parsing many files: in this process when there is little to do, and otherwise on every core.

Workers are fresh, isolated interpreters. A fork is unsafe beside threads, and `multiprocessing` would put
the working directory, which may be the audited tree, on their import path.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ousast.errors import CannotRun
from ousast.source.facts import FileFacts
from ousast.source.parsing import parse_file

BATCH_BYTES = 1_000_000

_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

Batch = list[tuple[str, bytes]]


def parse_files(sources: dict[str, bytes]) -> Iterator[FileFacts]:
    """The facts of each file, in the order given."""
    batches = _split(sources)
    cores = len(os.sched_getaffinity(0))
    if cores == 1 or len(batches) < 3:
        yield from map(parse_file, sources, sources.values())
        return
    with ThreadPoolExecutor(cores) as pool:
        for answer in pool.map(_ask_worker, batches):
            yield from pickle.loads(answer)


def serve() -> None:
    batch: Batch = pickle.load(sys.stdin.buffer)
    pickle.dump([parse_file(file, source) for file, source in batch], sys.stdout.buffer)


def _split(sources: dict[str, bytes]) -> list[Batch]:
    batches: list[Batch] = []
    size = BATCH_BYTES
    for file, source in sources.items():
        if size >= BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append((file, source))
        size += len(source)
    return batches


def _ask_worker(batch: Batch) -> bytes:
    package_folder = __file__.rsplit("/", __name__.count(".") + 1)[0]
    command = [sys.executable, "-I", "-c", _WORKER, *filter(os.path.isabs, sys.path), package_folder]
    worker = subprocess.run(command, input=pickle.dumps(batch), capture_output=True, check=False)
    if worker.returncode:
        complaint = worker.stderr.decode(errors="replace")[-500:]
        raise CannotRun(f"Parsing failed between {batch[0][0]!r} and {batch[-1][0]!r}. {complaint}")
    return worker.stdout
