"""Runs one input many times, for the faults that show in only some runs."""

import time
from collections.abc import Iterator

from ousast.runners.harness import Delivery, Harness
from ousast.runners.rate import CONFIRMING_RUNS, SAMPLED_RUNS, Rate
from ousast.runners.runner import Runner, Trial, is_same_crash

_FIRST_BATCH = 4
_LONGEST_SECONDS = 30


def can_be_sampled(harness: Harness) -> bool:
    """Return whether an input of this harness may be run many times to measure how often it crashes.

    A script may not, since the script itself could behave differently in each run.
    """
    return harness.delivery is not Delivery.SCRIPT


def batches(runs: int) -> Iterator[int]:
    """Yield growing batch sizes that add up to `runs`. It stops early if the runs are slow."""
    deadline, done = time.monotonic() + _LONGEST_SECONDS, 0
    while done < runs and time.monotonic() < deadline:
        yield (size := min(max(done, _FIRST_BATCH), runs - done))
        done += size


def first_crash(runner: Runner, data: bytes, harness: Harness, runs: int = SAMPLED_RUNS) -> Trial | None:
    for size in batches(runs if can_be_sampled(harness) else CONFIRMING_RUNS):
        trials = (trial for trials in runner.run([data] * size, [harness]) for trial in trials)
        if crashed := next((trial for trial in trials if trial.crash), None):
            return crashed
    return None


def repeats(runner: Runner, trial: Trial, data: bytes, times: int) -> list[Trial]:
    """Run `data` as often as `times` says, and return the runs that crashed in the same way as `trial`."""
    return [again for again in runner.rerun(trial, [data] * times) if is_same_crash(trial, again)]


def measure_rate(runner: Runner, trial: Trial) -> Rate:
    """Count how often the trial's input crashes in the same way.

    It is run a few times, and many more only if one of those runs did not crash.
    """
    crashed, runs = len(repeats(runner, trial, trial.data, CONFIRMING_RUNS)), CONFIRMING_RUNS
    if crashed < runs and can_be_sampled(trial.harness):
        for size in batches(SAMPLED_RUNS - runs):
            crashed += len(repeats(runner, trial, trial.data, size))
            runs += size
    return Rate(crashed, runs)
