"""The processor time that a cluster costs its coordinator: for a job, and for a worker thread that it keeps busy."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.dask_cluster import Cluster
from benchmarks.fetch_targets import fetch
from benchmarks.real_libraries import add_common_arguments, record
from benchmarks.script import CHECKOUT, exit_with
from ousast.errors import CannotRun
from ousast.runners import corpus
from ousast.sandbox.cluster.pool import Pool
from ousast.sandbox.cluster.remote import RemoteSandbox
from ousast.sandbox.job import Job

_WORKERS = ("one", "two")
_JOBS = 200


def processor_seconds(pid: int) -> float:
    """With its children, running or ended."""
    family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family)


def empty_jobs(folder: Path, inputs: int) -> dict[str, object]:
    """Jobs that do nothing, sixteen at a time. The corpus gains an input before each."""
    ours, generator = folder / "ours", random.Random(inputs)
    ours.mkdir()
    for _ in range(inputs):
        corpus.add(ours / "corpus", generator.randbytes(200))

    def run_one(_: int) -> None:
        corpus.add(ours / "corpus", generator.randbytes(200))
        with sandbox.run(Job(["true"], {"corpus": ours / "corpus"})) as result:
            assert result.ok

    with closing(Cluster(folder / "cluster", [ours])) as cluster:
        scheduler = cluster.start_scheduler()
        cluster.start_workers(*_WORKERS, threads=8)
        with closing(Pool(cluster.address, isolated=True)) as pool, ThreadPoolExecutor(16) as threads:
            pool.check()
            sandbox = RemoteSandbox(ours / "jobs", pool)
            list(threads.map(run_one, range(16)))
            before = time.process_time(), processor_seconds(scheduler.pid)
            list(threads.map(run_one, range(_JOBS)))
            spent = time.process_time() - before[0], processor_seconds(scheduler.pid) - before[1]
            assert pool.tally.jobs.total() == 16 + _JOBS
    return {"coordinator_ms": round(1000 * spent[0] / _JOBS, 1), "scheduler_ms": round(1000 * spent[1] / _JOBS, 1)}


def audit(source: Path, folder: Path, wall: int) -> dict[str, object]:
    """The second half counts: by then the build is done, and the shallow bugs are filed."""
    (workspace := folder / "workspace").mkdir()
    with closing(Cluster(folder / "cluster", [workspace, source])) as cluster:
        cluster.start_scheduler()
        cluster.start_workers(*_WORKERS)
        command = [str(CHECKOUT / "bin/audit"), f"--target={source}", f"--wall={wall}s", f"--cluster={cluster.address}"]
        with subprocess.Popen([*command, "--json"], cwd=workspace, stdout=subprocess.PIPE) as process:
            time.sleep(wall / 2)
            before = psutil.Process(process.pid).cpu_times()
            time.sleep(window := wall / 2 - 5)
            after, memory = psutil.Process(process.pid).cpu_times(), psutil.Process(process.pid).memory_info()
            said = process.communicate()[0]
    if process.returncode:
        raise CannotRun(f"The audit of {source.name} failed.")
    outcome, busy = json.loads(said), sum(after[:4]) - sum(before[:4])
    return {
        "wall": wall,
        "jobs": sum(outcome["cluster"]["jobs"].values()),
        "lost": outcome["cluster"]["lost"],
        "megabytes_sent": round(outcome["cluster"]["bytes_sent"] / 1e6, 1),
        "findings": len(outcome["findings"]),
        "coordinator_mb": round(memory.rss / 1e6),
        "share_of_a_core": round(busy / window, 4),
        "worker_threads_for_a_core": int(len(_WORKERS) * window / busy),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "cluster-load.json")
    parser.add_argument("--wall", type=int, default=300, help="seconds for each library")
    arguments = parser.parse_args()
    for inputs in () if arguments.names else (0, 4000):
        with tempfile.TemporaryDirectory() as folder:
            record(arguments.record, f"empty jobs, {inputs} inputs", empty_jobs(Path(folder), inputs))
    for name in arguments.names or ("md4c", "lz4"):
        with tempfile.TemporaryDirectory() as folder:
            record(arguments.record, name, audit(fetch(name, arguments.folder), Path(folder), arguments.wall))


if __name__ == "__main__":
    exit_with(main)
