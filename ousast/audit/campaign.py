"""Fuzzing on every core until told to stop, with each find measured and each suspect triaged."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ousast.board.bench import Bench
from ousast.board.triage import Finder
from ousast.errors import Cancelled
from ousast.probe import seeds
from ousast.probe.build.cache import binary
from ousast.probe.build.manifest import Harness, Variant
from ousast.probe.corpus import members
from ousast.probe.coverage import Coverage
from ousast.probe.fuzzer import Fuzzer
from ousast.probe.replay import Ending, Execution
from ousast.probe.reports import read_report
from ousast.probe.schedule import Schedule
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import cores, in_parallel
from ousast.source.index import Index

_MEASURED_AT_ONCE = 256
_SMALL_CORPUS = 2000
_SITE_FRAMES = 4
_IDLE_SECONDS = 0.2
_SLOW = ("hang", "timeout", "slow")
_FATAL = ("crash", "oom")


class Campaign:
    def __init__(self, bench: Bench, coverage: Coverage, run: str, fuzzing_sandbox: Sandbox) -> None:
        """Fuzzing has its own sandbox, so that it can be cancelled while what it found is still triaged."""
        self._bench = bench
        self._coverage = coverage
        self._finder = Finder("fuzzer", run)
        words = seeds.dictionary(Index(bench.target).literals())
        self._fuzzer = Fuzzer(bench.prober.build, bench.corpus, words, fuzzing_sandbox)
        self._busy = defaultdict[Harness, threading.Lock](threading.Lock)
        self._sightings = Counter[tuple[Harness, object]]()
        self._compacted_sizes: dict[Harness, int] = {}
        self.schedule = Schedule(bench.in_service(), coverage, bench.prober.edges)

    def run(self, deadline: float, ending: threading.Event) -> None:
        bench = self._bench
        bench.triage.recheck(hangs=True)
        for seed in seeds.seeds(bench.target.source, bench.prober.recipe.seeds):
            bench.corpus.share(seed)
        for harness in bench.prober.harnesses:
            self._triage_suspects(harness)
        for harness in bench.prober.harnesses[:1]:
            binary(bench.prober.build, harness, Variant.FUZZING, self._fuzzer.sandbox)
        in_parallel(lambda _: self._work(deadline, ending), range(cores()))

    def _work(self, deadline: float, ending: threading.Event) -> None:
        try:
            while not ending.is_set() and (left := deadline - time.monotonic()) > 0:
                if not (harnesses := self._bench.in_service()):
                    ending.wait(_IDLE_SECONDS)  # An agent may yet add a driver.
                    continue
                turn = self.schedule.take(harnesses, left)
                harness = turn.account.harness
                stint = self._fuzzer.run(harness, turn.style, turn.seconds)
                with self._busy[harness]:
                    found_a_bug = self._triage_suspects(harness)
                    self._measure(harness)
                    self.schedule.settle(turn, stint, found_a_bug=found_a_bug)
                    self._compact_if_due(harness)
        except Cancelled:
            return
        except BaseException:
            ending.set()
            raise

    def _compact_if_due(self, harness: Harness) -> None:
        folder = self._bench.corpus.own(harness)
        if len(members(folder)) > 2 * self._compacted_sizes.get(harness, _SMALL_CORPUS):
            self._fuzzer.compact(harness)
            self._compacted_sizes[harness] = max(len(members(folder)), _SMALL_CORPUS)

    def _triage_suspects(self, harness: Harness) -> bool:
        """Whether a new bug was filed."""
        bench = self._bench
        known = len(bench.crashes.all())
        for path in sorted(bench.corpus.suspects(harness).glob("[!.]*")):
            data = path.read_bytes()
            if path.name in _SLOW:
                # Each costs the whole timeout, and most harnesses of a library share its hangs.
                is_due = self._is_due(self._bench.prober.harnesses[0], "slow")
            else:
                is_due = path.name in _FATAL or self._is_due(harness, path.name)
            if is_due:
                self._admit(harness, data)
            if path.name in _FATAL + _SLOW:
                bench.corpus.discard(harness, data)
            path.unlink()
        return len(bench.crashes.all()) > known

    def _measure(self, harness: Harness) -> None:
        """Replay the inputs that are new to this harness on the exact build."""
        bench = self._bench
        measured = self._coverage.measured(harness)
        fresh = [path for folder in (bench.corpus.own(harness), bench.corpus.shared) for path in members(folder)]
        fresh = sorted((path for path in fresh if path.name not in measured), key=lambda path: path.stat().st_size)
        for start in range(0, len(fresh), _MEASURED_AT_ONCE):
            self._measure_batch(harness, fresh[start : start + _MEASURED_AT_ONCE])

    def _measure_batch(self, harness: Harness, paths: Sequence[Path]) -> None:
        bench = self._bench
        inputs = {path.name: path.read_bytes() for path in paths}
        executions = dict(zip(inputs, bench.prober.survey(list(inputs.values()), harness), strict=True))
        harmful = {name for name, execution in executions.items() if not self._is_harmless(execution, inputs[name])}
        for name in harmful:
            bench.corpus.discard(harness, inputs[name])
        pioneers = self._coverage.record(harness, {name: execution.hits for name, execution in executions.items()})
        for name in set(pioneers) - harmful if not harness.caveat else ():
            bench.corpus.share(inputs[name])

    def _is_harmless(self, execution: Execution, data: bytes) -> bool:
        """A bad write inside a library call is carried out, and could wreck a fuzzer as it loads its corpus."""
        report = read_report(execution.log)
        if report and self._is_due(execution.harness, report.stack[:_SITE_FRAMES]):
            self._admit(execution.harness, data)
        return execution.ending is Ending.EXITED and not (report and report.fatal and report.access != "READ")

    def _is_due(self, harness: Harness, site: object) -> bool:
        """Each stint finds the shallow sites again, so a site is replayed less and less often."""
        self._sightings[harness, site] += 1
        return self._sightings[harness, site].bit_count() == 1

    def _admit(self, harness: Harness, data: bytes) -> None:
        for trial in self._bench.prober.run([data], [harness])[0]:
            self._bench.triage.admit(trial, self._finder)
