"""Runs one input many times, for the faults that show in only some runs."""

import time
from collections.abc import Iterator

from ousast.runners.harness import Delivery, Harness
from ousast.runners.rate import CONFIRMING_RUNS, SAMPLED_RUNS, Rate
from ousast.runners.runner import Runner, Trial, is_same_crash

_FIRST_BATCH = 4
_LONGEST_SECONDS = 30


def can_be_sampled(harness: Harness) -> bool:
    """A script is not sampled, since it may itself be what differs between runs."""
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
    """Run `data` so many times, and return the runs that crashed as the trial did."""
    return [again for again in runner.rerun(trial, [data] * times) if is_same_crash(trial, again)]


def measure_rate(runner: Runner, trial: Trial) -> Rate:
    """Count how often the trial's input crashes in the same way.

    Only an input that sometimes passes is run many times.
    """
    crashed, runs = len(repeats(runner, trial, trial.data, CONFIRMING_RUNS)), CONFIRMING_RUNS
    if crashed < runs and can_be_sampled(trial.harness):
        for size in batches(SAMPLED_RUNS - runs):
            crashed += len(repeats(runner, trial, trial.data, size))
            runs += size
    return Rate(crashed, runs)
