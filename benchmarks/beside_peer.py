"""Times probing and reading beside TokenFuzz, turn about in one run, on its own C sample.

--peer is a checkout in which one audit of that sample has run, so that its bin/probe works. The checkout's
results are left as they were. Both tools run with no network but loopback, and with an empty environment.
"""

import argparse
import json
import os
import platform
import random
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.contestants import SAMPLE, Ours, Peer
from benchmarks.flood import measure_flood
from benchmarks.script import CHECKOUT, exit_with
from ousast.errors import CannotRun
from ousast.sandbox.toolchain import locate
from ousast.storage import write_atomically

FEWEST_RUNS = 15
SESSION_PROBES = 30

Side = Ours | Peer


def sample_input(field_type: int, size: int) -> bytes:
    """One field of the sample's format, filled with fresh letters so that no tool can answer from memory."""
    letters = "".join(random.choices(string.ascii_letters, k=size))
    return b"RCF1" + bytes([field_type]) + size.to_bytes(2) + letters.encode()


def clean_input() -> bytes:
    return sample_input(field_type=1, size=32)


def crashing_input() -> bytes:
    return sample_input(field_type=2, size=257)


def clean(side: Side) -> float:
    return side.probe(clean_input())


def crash(side: Side) -> float:
    return side.probe(crashing_input(), crash=True)


def confirm(side: Side) -> float:
    return side.probe(crashing_input(), crash=True, confirm=True)


# Each race: the moment that every turn starts from, and what is timed.
RACES: dict[str, tuple[str, Callable[[Side], float]]] = {
    "probe_clean": ("built", clean),
    "probe_crash_first": ("built", crash),
    "probe_crash_known": ("crashed", crash),
    "confirm_first": ("crashed", confirm),
    "confirm_known": ("filed", confirm),
    "peek": ("built", lambda side: side.peek()),
    "search": ("built", lambda side: side.search()),
}


def prepare(side: Side) -> None:
    """Build, and save the moments that the races start from."""
    clean(side)
    side.peek()
    side.search()
    side.save("built")
    crash(side)
    side.save("crashed")
    confirm(side)
    side.save("filed")


def turn_about(timed: Callable[[Side], float], ours: Ours, peer: Peer, runs: int) -> dict[Side, list[float]]:
    seconds: dict[Side, list[float]] = {ours: [], peer: []}
    for run in range(runs):
        for side in (ours, peer) if run % 2 else (peer, ours):
            seconds[side].append(timed(side))
    return seconds


def race(name: str, ours: Ours, peer: Peer, runs: int) -> dict[str, float]:
    moment, timed = RACES[name]

    def from_moment(side: Side) -> float:
        side.restore(moment)
        return timed(side)

    seconds = turn_about(from_moment, ours, peer, runs)
    if timed is confirm and ours.confirmed() != 1:
        raise CannotRun(f"{name} should have left exactly one confirmed finding.")
    medians = compared(name, statistics.median(seconds[ours]), statistics.median(seconds[peer]))
    # The peer sleeps for a second whenever its symbolizer is slow to exit, so its best time is kept too.
    return medians | {"peer_fastest_ms": round(min(seconds[peer]) * 1000, 1)}


def compared(name: str, ours: float, peer: float) -> dict[str, float]:
    figures = {
        "ours_ms": round(ours * 1000, 1),
        "peer_ms": round(peer * 1000, 1),
        "times": round(peer / ours, 2),
    }
    print(f"{name:20}{json.dumps(figures)}", file=sys.stderr)
    return figures


def measure(arguments: argparse.Namespace) -> dict[str, object]:
    peer = Peer(arguments.peer, arguments.scratch / "peer", arguments.peer_python)
    ours = Ours(arguments.scratch / "ours", peer.target, arguments.harness)
    prepare(peer)
    prepare(ours)
    medians = {name: race(name, ours, peer, arguments.runs) for name in RACES}
    ours.restore("built")
    seconds = ours.probe_in_session([clean_input() for _ in range(SESSION_PROBES)])
    # The peer's agents have no other way to probe than its command.
    in_session = compared("probe_in_session", seconds, medians["probe_clean"]["peer_ms"] / 1000)
    return setting(arguments.peer) | {
        "runs": arguments.runs,
        "harness": arguments.harness,
        "medians": medians,
        "probe_in_session": in_session | {"probes": SESSION_PROBES},
        "flood": measure_flood(arguments.scratch / "flood", arguments.runs),
    }


def commit(checkout: Path) -> str:
    return subprocess.check_output(["git", "-C", checkout, "rev-parse", "--short", "HEAD"], text=True).strip()


def run_isolated(peer: Path) -> int:
    """Run this script again without a network, and with a copy in place of the peer's results."""
    results = Peer.results(peer)
    if not (results / "scratch-1").is_dir():
        raise CannotRun(f"{results} is missing. Run the peer's audit of {SAMPLE} once, with its codex backend.")
    with tempfile.TemporaryDirectory(prefix="beside-peer-") as scratch:
        copy = shutil.copytree(results, Path(scratch, "peer-results"), symlinks=True)
        return again_without_network(scratch, ["--bind", copy, results])


def again_without_network(scratch: str, mounts: Sequence[str | Path]) -> int:
    """Run the script that was started once more, with `--scratch` added."""
    isolation = ["--dev-bind", "/", "/", *mounts, "--unshare-net", "--die-with-parent"]
    again = [sys.executable, *sys.argv, "--scratch", scratch]
    return subprocess.run([locate("bwrap"), *map(str, isolation), "--", *again]).returncode


def peer_parser(description: str, record: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument(
        "--peer-python",
        type=lambda text: Path(text).absolute(),
        default=sys.executable,
        help="bin/python of a clean venv on our interpreter; default: ours",
    )
    parser.add_argument("--record", type=Path, default=CHECKOUT / f"benchmarks/records/{record}.json")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    return parser


def add_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=FEWEST_RUNS, help="with fewer, no record is written")


def publish(figures: dict[str, object], record: Path | None) -> None:
    text = json.dumps(figures, indent=2)
    print(text)
    if record:
        write_atomically(record, text + "\n")


def setting(peer: Path) -> dict[str, object]:
    return {
        "commit": commit(CHECKOUT),
        "peer_commit": commit(peer),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
    }


def main() -> int:
    parser = peer_parser(__doc__, "beside-peer")
    parser.add_argument("--harness", help="probe only this one of ours; default: all, as a user would")
    add_runs(parser)
    arguments = parser.parse_args()
    if not arguments.scratch:
        return run_isolated(arguments.peer)
    publish(measure(arguments), arguments.record if arguments.runs >= FEWEST_RUNS else None)
    return 0


if __name__ == "__main__":
    exit_with(main)
