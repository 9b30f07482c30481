"""Times facts and ranking beside TokenFuzz's bin/rank-work, in one run, on CPython's source.

Both tools run with no network but loopback, and with an empty environment. The peer keeps no cache of its
ranking, so it runs once, and that time stands against our cold and our warm median alike.
"""

import argparse
import json
import resource
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from benchmarks.beside_peer import again_without_network, compared, peer_parser, publish, setting
from benchmarks.contestants import Answer, Ours, Peer
from benchmarks.fetch_targets import fetch
from benchmarks.flood import resident_bytes
from benchmarks.script import exit_with
from ousast.errors import CannotRun

TREE = "cpython"
COLD_RUNS, WARM_RUNS = 3, 15

_SAMPLE_SECONDS = 0.05


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str


def cost(command: Callable[[], Answer], expected: str) -> Cost:
    """Of the command's whole process tree."""
    before, peak = _cpu_seconds(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(command)
        while not wait([running], _SAMPLE_SECONDS).done:
            peak = max(peak, resident_bytes())
    answer = running.result()
    return Cost(answer.checked(0, expected), _cpu_seconds() - before, round(peak / 2**20, 1), answer.stdout)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def rank(ours: Ours) -> Cost:
    return cost(lambda: ours.run("ousast", "rank", *ours.place, "--top=80", "--json"), '"score"')


def summary(name: str, runs: list[Cost], peer: Cost) -> dict[str, object]:
    return {
        "runs": len(runs),
        "wall": compared(f"{name}_wall", statistics.median(run.seconds for run in runs), peer.seconds),
        "cpu": compared(f"{name}_cpu", statistics.median(run.cpu_seconds for run in runs), peer.cpu_seconds),
        "peak_mb": max(run.peak_mb for run in runs),
    }


def measure(arguments: argparse.Namespace, tree: Path) -> dict[str, object]:
    fresh = [Ours(arguments.scratch / f"ours-{number}", tree, harness=None) for number in range(COLD_RUNS)]
    cold = [rank(ours) for ours in fresh]
    ours = fresh[0]
    warm = [rank(ours) for _ in range(WARM_RUNS)]
    if len({run.stdout for run in (*cold, *warm)}) != 1:
        raise CannotRun("The same tree was ranked in different ways.")
    printing = cost(lambda: ours.run("ousast", "facts", *ours.place), '"functions"')
    peer = Peer(arguments.peer, arguments.scratch / "peer", arguments.peer_python)
    place: list[str | Path] = ["--target-path", tree, "--results-dir", peer.folder / "results"]
    theirs = cost(lambda: peer.run("rank-work", *place, "--llm-top-n", "0"), "rank-work: top")
    facts = json.loads(printing.stdout)
    return setting(arguments.peer) | {
        "tree": TREE,
        "files_parsed": len(facts["files"]),
        "functions": len(facts["functions"]),
        "cold": summary("cold", cold, theirs),
        "warm": summary("warm", warm, theirs),
        "printing_facts": {"seconds": round(printing.seconds, 2), "peak_mb": printing.peak_mb},
        "peer_peak_mb": theirs.peak_mb,
    }


def main() -> int:
    parser = peer_parser(__doc__, "ranking")
    parser.add_argument("trees", type=Path, help=f"a folder outside the checkout; {TREE} is fetched into it if need be")
    arguments = parser.parse_args()
    tree = fetch(TREE, arguments.trees)
    if not arguments.scratch:
        with tempfile.TemporaryDirectory(prefix="ranking-") as scratch:
            return again_without_network(scratch, ["--ro-bind", arguments.peer, arguments.peer])
    publish(measure(arguments, tree), arguments.record)
    return 0


if __name__ == "__main__":
    exit_with(main)
