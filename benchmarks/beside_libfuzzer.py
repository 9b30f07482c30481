"""An audit beside plain libFuzzer with one written driver: at the same time, on one core each, over three seeds.

Both are built beforehand and start with no corpus. Both are then judged on the audit's exact build: lines are those
at which a basic block that ran begins, and a bug is a function with a memory fault or a null dereference.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks import plain_libfuzzer
from benchmarks.fetch_targets import fetch
from benchmarks.real_libraries import add_common_arguments, audit, record
from benchmarks.script import exit_with
from ousast.board import open_board
from ousast.findings.probes import ProbeService
from ousast.fuzz.campaign import Campaign
from ousast.runners.fuzzer import FuzzOptions
from ousast.runners.harness import Harness
from ousast.runners.native import seeds
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import Variant
from ousast.runners.native.edges import EdgeCoverage, places_run
from ousast.runners.native.runner import NativeRunner, open_native
from ousast.sandbox.local import Sandbox, remove
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import load_settings
from ousast.source.c.reader import CFacts
from ousast.weaknesses import RejectReason
from ousast.workspace import find_target

SEEDS = (1, 2, 3)
OUR_CORE, THEIR_CORE = sorted(os.sched_getaffinity(0))[:2]

_MOST_JUDGED_CRASHES = 600


def lines(runner: NativeRunner, harness: Harness, inputs: Sequence[bytes]) -> set[tuple[str, int]]:
    reached = places_run(runner.edges(harness), (run.hits for run in runner.survey(inputs, harness)))
    return {(place.file, place.line) for place in reached if place.path != harness.file}


def our_lines(runner: NativeRunner) -> set[tuple[str, int]]:
    coverage = EdgeCoverage(runner.build)
    trusted = runner.trusted
    reached = (pair for harness in trusted for pair in coverage.reached(harness, runner.edges(harness)))
    return {(place.file, place.line) for place, _ in reached}


def their_bugs(runner: NativeRunner, harness: Harness, crashes: Iterable[bytes]) -> set[str]:
    shortest = sorted(crashes, key=len)
    sample = shortest[:: len(shortest) // _MOST_JUDGED_CRASHES + 1]
    reported = [data for data, run in zip(sample, runner.survey(sample, harness), strict=True) if run.log]
    trials = [trial for (trial,) in runner.run(reported, [harness])]
    trials = [
        runner.without_assertions(one) if one.crash and one.crash.reason is RejectReason.ASSERTION else one
        for one in trials
    ]
    crashed = (trial.crash for trial in trials if trial.crash and trial.crash.reason in (None, RejectReason.NULL))
    return {crash.site.function for crash in crashed if crash.site}


def race(ours: NativeRunner, theirs: NativeRunner, plain: Path, seconds: int, seed: int) -> dict[str, object]:
    target, (driver,) = ours.target, theirs.choose(plain_libfuzzer.NAME)
    remove(ours.corpus.folder)
    with closing(open_board(target)) as board:
        board.rows("DELETE FROM crashes")
    for stale in ours.build.folder.glob("coverage.db*"):
        stale.unlink()
    hauls: list[plain_libfuzzer.Haul] = []
    rival = threading.Thread(
        target=lambda: hauls.append(plain_libfuzzer.fuzz(theirs, plain, seconds, seed, THEIR_CORE))
    )
    rival.start()
    outcome = audit(target.source, target.workspace.root, seconds, "taskset", "-c", str(OUR_CORE))
    rival.join()
    (haul,) = hauls
    nulls = [entry for entry in outcome["rejected"] if entry["reason"] == RejectReason.NULL]
    covered, their_covered = our_lines(ours), lines(theirs, driver, haul.corpus)
    their_files = {file for file, _ in their_covered}
    return {
        "lines": len(covered),
        "lines_in_their_files": sum(file in their_files for file, _ in covered),
        "their_lines": len(their_covered),
        "bugs": sorted({entry["function"] for entry in outcome["findings"] + nulls}),
        "their_bugs": sorted(their_bugs(theirs, driver, haul.crashes)),
    }


def pace(theirs: NativeRunner, plain: Path, seconds: int) -> float:
    """The written driver's executions a second under our whole campaign, over those under plain libFuzzer.

    Deeper inputs run longer, so here both start from the same seeds and dictionary.
    """
    found = seeds.seeds(theirs.target.source, ())
    start = {f"corpus/{number}": data for number, data in enumerate(found)}
    start["dictionary"] = seeds.dictionary(CFacts(theirs.target).literals())
    theirs.harnesses[:] = [harness for harness in theirs.harnesses if harness.name == plain_libfuzzer.NAME]
    campaign = Campaign("pace", FuzzOptions(theirs.sandbox, theirs.sandbox))
    campaign.add(ProbeService(theirs))
    binary(theirs.build, theirs.harnesses[0], Variant.FUZZING, theirs.sandbox)
    rates = {}

    def ours() -> None:
        os.sched_setaffinity(0, {OUR_CORE})  # This thread, and the jobs that it starts.
        started = time.monotonic()
        campaign.run(started + seconds, threading.Event())
        rates["ours"] = campaign.progress()[0].executions / (time.monotonic() - started)

    contender = threading.Thread(target=ours)
    contender.start()
    haul = plain_libfuzzer.fuzz(theirs, plain, seconds, SEEDS[0], THEIR_CORE, start)
    contender.join()
    return round(rates["ours"] / (haul.executions / haul.seconds), 2)


def measure(source: Path, scratch: Path, seconds: int, repeats: Sequence[int]) -> dict[str, object]:
    with ExitStack() as held:
        services = []
        for tree in (source, plain_libfuzzer.with_driver(source, scratch / "with-driver")):
            target = find_target(str(tree), scratch / "workspace")
            services.append(
                held.enter_context(
                    open_native(target, load_settings(target), Sandbox(target.folder / "jobs"), lambda _: None)
                )
            )
        ours, theirs = services
        in_parallel(lambda one: binary(ours.build, one, Variant.FUZZING, ours.sandbox), ours.harnesses)
        plain = plain_libfuzzer.build(theirs, scratch / "plain")
        runs = [race(ours, theirs, plain, seconds, seed) for seed in repeats]
        figures: dict[str, object] = {"seconds": seconds, "seeds": len(repeats)}
        for name in ("lines", "lines_in_their_files", "their_lines"):
            figures[name] = median(int(str(run[name])) for run in runs)
        for name in ("bugs", "their_bugs"):
            figures[name] = [run[name] for run in runs]
        return figures | {"pace": pace(theirs, plain, seconds // 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, "beside-libfuzzer.json")
    parser.add_argument("--seconds", type=int, default=30, help="for each library, seed and side")
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    arguments = parser.parse_args()
    for name in arguments.names or sorted(path.stem for path in plain_libfuzzer.DRIVERS.iterdir()):
        source = fetch(name, arguments.folder)
        scratch = Path(tempfile.mkdtemp(prefix=f"race-{name}-", dir=arguments.folder))
        record(arguments.record, name, measure(source, scratch, arguments.seconds, SEEDS[: arguments.seeds]))


if __name__ == "__main__":
    exit_with(main)
