"""Fuzzing on every core until told to stop, with each find measured and each suspect triaged."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ousast.board.bench import Bench
from ousast.board.triage import Finder
from ousast.errors import Cancelled
from ousast.probe import seeds
from ousast.probe.build.cache import binary
from ousast.probe.build.compiler import cores
from ousast.probe.build.manifest import Harness, Variant
from ousast.probe.corpus import members
from ousast.probe.coverage import Coverage
from ousast.probe.diagnosis import Reason
from ousast.probe.fuzzer import Fuzzer
from ousast.probe.prober import Trial
from ousast.probe.schedule import Schedule
from ousast.sandbox.local import Sandbox
from ousast.source.index import Index

_MEASURED_AT_ONCE = 256
_HANGS_PER_HARNESS = 1
_TRIES_PER_SITE = 4


class Campaign:
    def __init__(self, bench: Bench, coverage: Coverage, run: str, fuzzing_sandbox: Sandbox) -> None:
        """Fuzzing has its own sandbox, so that it can be cancelled while what it found is still triaged."""
        self._bench = bench
        self._coverage = coverage
        self._finder = Finder("fuzzer", run)
        words = seeds.dictionary(Index(bench.target).literals())
        self._fuzzer = Fuzzer(bench.prober.build, bench.corpus, words, fuzzing_sandbox)
        self._busy = {harness: threading.Lock() for harness in bench.prober.harnesses}
        self._tries: dict[tuple[Harness, str], int] = {}
        self.schedule = Schedule(bench.prober.harnesses, coverage)

    def run(self, deadline: float, ending: threading.Event) -> None:
        bench = self._bench
        for seed in seeds.seeds(bench.target.source, bench.prober.recipe.seeds):
            bench.corpus.share(seed)
        for harness in bench.prober.harnesses:
            self._triage_suspects(harness)
        binary(bench.prober.build, bench.prober.harnesses[0], Variant.FUZZING, self._fuzzer.sandbox)
        with ThreadPoolExecutor(cores()) as pool:
            for worker in [pool.submit(self._work, deadline, ending) for _ in range(cores())]:
                worker.result()

    def _work(self, deadline: float, ending: threading.Event) -> None:
        try:
            while not ending.is_set() and (left := deadline - time.monotonic()) > 0:
                turn = self.schedule.take(left)
                harness = turn.account.harness
                stint = self._fuzzer.run(harness, turn.seconds, thorough=turn.thorough)
                with self._busy[harness]:
                    gained = self._triage_suspects(harness)
                    gained |= self._measure(harness)
                self.schedule.settle(turn, stint, gained=gained)
        except Cancelled:
            return
        except BaseException:
            ending.set()
            raise

    def _triage_suspects(self, harness: Harness) -> bool:
        """Whether a new bug was filed."""
        bench = self._bench
        known = len(bench.crashes.all())
        for path in sorted(bench.corpus.suspects(harness).glob("[!.]*")):
            data = path.read_bytes()
            # Each hang costs the whole timeout, and each stint finds the shallow sites again.
            tries = self._tries[harness, path.name] = self._tries.get((harness, path.name), 0) + 1
            if path.name in ("hang", "timeout", "slow"):
                worth_a_try = tries <= _HANGS_PER_HARNESS
            else:
                worth_a_try = (
                    tries <= _TRIES_PER_SITE or tries.bit_count() == 1 or path.name in ("crash", "oom")
                )
            if worth_a_try:
                for trial in bench.prober.run([data], [harness])[0]:
                    bench.triage.admit(trial, self._finder)
            if path.name in ("crash", "oom", "timeout"):
                bench.corpus.discard(harness, data)
            path.unlink()
        return len(bench.crashes.all()) > known

    def _measure(self, harness: Harness) -> bool:
        """Replay the inputs that are new to this harness on the exact build. Whether any reached a new edge."""
        bench = self._bench
        measured = self._coverage.measured(harness)
        fresh = [
            path for folder in (bench.corpus.own(harness), bench.corpus.shared) for path in members(folder)
        ]
        fresh = sorted(
            (path for path in fresh if path.name not in measured), key=lambda path: path.stat().st_size
        )
        gained = False
        for start in range(0, len(fresh), _MEASURED_AT_ONCE):
            gained |= self._measure_batch(harness, fresh[start : start + _MEASURED_AT_ONCE])
        return gained

    def _measure_batch(self, harness: Harness, paths: Sequence[Path]) -> bool:
        bench = self._bench
        inputs = {path.name: path.read_bytes() for path in paths}
        results = bench.prober.survey(list(inputs.values()), harness)
        trials = dict(zip(inputs, results, strict=True))
        for trial in trials.values():
            if trial.crash and trial.crash.reason is not Reason.HANG:
                bench.triage.admit(trial, self._finder)
            if _would_stop_the_fuzzer(trial):
                bench.corpus.discard(harness, trial.data)
        pioneers = self._coverage.record(
            harness, {name: trial.execution.hits for name, trial in trials.items()}
        )
        for name in pioneers:
            if not _would_stop_the_fuzzer(trials[name]) and not harness.caveat:
                bench.corpus.share(inputs[name])
        return bool(pioneers) and not harness.caveat


def _would_stop_the_fuzzer(trial: Trial) -> bool:
    """A bad write inside a library call is carried out, and may wreck the process before it has loaded its corpus."""
    return bool(
        trial.crash and (trial.crash.access != "READ" or trial.crash.reason in (Reason.HANG, Reason.MEMORY))
    )
