"""Fuzzing on every core until told to stop, with each find measured and each suspect triaged."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress

from ousast.errors import Cancelled, CannotRun
from ousast.findings.confirm import Finder
from ousast.findings.native_probes import NativeProbes
from ousast.fuzz.schedule import Focus, FuzzTurn, Schedule
from ousast.runners.corpus import members
from ousast.runners.native import seeds
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import Harness, Origin, Variant
from ousast.runners.native.execution import Execution, ProcessEnd
from ousast.runners.native.libfuzzer import LibFuzzer
from ousast.runners.sanitizer_reports import read_report
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import cores
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.reach import CallGraph
from ousast.source.survey import Survey

_MOST_STINTS = 4096
_MEASURED_AT_ONCE = 1024
_SMALL_CORPUS = 2000
_FIRST_INPUT = b"\n"
_SITE_FRAMES = 4
_SIGHTINGS_AFTER_A_CHANGE = 16
_STINTS_TO_GET_GOING = 3
_MOST_SUSPECTS = 100
_IDLE_SECONDS = 0.2
_MINIMISING_SECONDS = (0.5, 10.0)
_SHARE_FOR_HANGS = 0.03
_SLOW = ("hang", "timeout", "slow")
_FATAL = ("crash", "oom")


class Campaign:
    def __init__(
        self,
        probes: NativeProbes,
        run: str,
        fuzzing: Sandbox,
        measuring: Sandbox | None = None,
        changed: Collection[Function] = (),
    ) -> None:
        """Fuzzing has its own sandbox, so that it can be cancelled while what it found is still measured and triaged.

        Both may be on a cluster. A suspect is always triaged here, so no finding rests on a worker's word.
        The harnesses that lead to `changed` functions get most of the time.
        """
        self._probes = probes
        self._measuring = measuring
        self._cores_for_triage = threading.Semaphore(cores())
        self._coverage = probes.coverage
        self._finder = Finder("fuzzer", run)
        words = seeds.dictionary(Index(probes.target).literals())
        self._fuzzer = LibFuzzer(probes.runner.build, probes.corpus, words, fuzzing)
        self._busy = defaultdict[Harness, threading.Lock](threading.Lock)
        self._sightings = Counter[object]()
        self._compacted_sizes: dict[Harness, float] = {}
        self._pioneers: set[str] = set()
        self._next_hang = 0.0
        self._has_changes = bool(changed)
        self.suspects: dict[Harness, set[bytes]] = defaultdict(set)
        """With changed functions: inputs that crashed. Some may come to an old bug by a new way."""
        self._retired: set[Harness] = set()
        self.schedule = Schedule(probes.in_service(), probes.coverage, probes.runner.edges, _focus(probes, changed))

    def run(self, deadline: float, ending: threading.Event) -> None:
        probes = self._probes
        # Minimising takes its time from fuzzing, which a short audit cannot spare.
        least, most = _MINIMISING_SECONDS
        self._finder = self._finder._replace(
            minimising_seconds=min(max((deadline - time.monotonic()) / 100, least), most)
        )
        probes.confirmer.recheck(hangs=True)
        for seed in seeds.seeds(probes.target.source, probes.runner.settings.seeds):
            probes.corpus.share(seed)
        for harness in probes.runner.harnesses:
            self._triage_suspects(harness)
        # The library is compiled now, on all cores. If this harness is at fault, its turn will say so.
        for harness in probes.in_service()[:1]:
            with suppress(CannotRun):
                binary(probes.runner.build, harness, Variant.FUZZING, self._fuzzer.sandbox)
        with ThreadPoolExecutor(_MOST_STINTS) as threads:
            try:
                self._deal_turns(threads, deadline, ending)
            except BaseException:
                ending.set()
                self._fuzzer.sandbox.cancel()
                raise
        probes.notes += [
            f"The harness {one.harness.name} was not fuzzed: it ends the fuzzer at once, as a call of _exit does."
            for one in self.schedule.accounts
            if one.stints >= _STINTS_TO_GET_GOING and not one.executions
        ]

    def _deal_turns(self, threads: Executor, deadline: float, ending: threading.Event) -> None:
        """Keep the sandbox full, which on a cluster grows and shrinks."""
        running: set[Future[None]] = set()
        while (is_open := not ending.is_set() and time.monotonic() < deadline) or running:
            has_room = is_open and len(running) < self._fuzzer.sandbox.width()
            if has_room and (harnesses := [one for one in self._probes.in_service() if one not in self._retired]):
                running.add(threads.submit(self._take, self.schedule.take(harnesses, deadline - time.monotonic())))
            elif running:
                ended, running = wait(running, _IDLE_SECONDS, FIRST_COMPLETED)
                for turn in ended:
                    turn.result()
            else:
                ending.wait(_IDLE_SECONDS)  # An agent may yet add a driver.

    def _take(self, turn: FuzzTurn) -> None:
        harness = turn.account.harness
        try:
            stint = self._fuzzer.run(harness, turn.style, turn.seconds)
            with self._busy[harness]:
                found_a_bug = self._triage_suspects(harness)
                self._measure(harness, keep_all=not turn.style.floods)
                self.schedule.settle(turn, stint, found_a_bug=found_a_bug)
            self._compact_if_due(harness)
        except Cancelled:
            return
        except CannotRun as error:
            self._retired.add(harness)
            if self._retired.issuperset(self._probes.in_service()):
                raise
            self._probes.notes.append(f"The harness {harness.name} could not be fuzzed: {error}")

    def _compact_if_due(self, harness: Harness) -> None:
        """It can take minutes, so the harness's other stints go on meanwhile."""
        folder = self._probes.corpus.own(harness)
        with self._busy[harness]:
            if len(members(folder)) <= 2 * self._compacted_sizes.get(harness, _SMALL_CORPUS):
                return
            self._compacted_sizes[harness] = math.inf
        self._fuzzer.compact(harness)
        self._compacted_sizes[harness] = max(len(members(folder)), _SMALL_CORPUS)

    def _triage_suspects(self, harness: Harness) -> bool:
        """Whether a new bug was filed."""
        probes = self._probes
        known = len(probes.crashes.all())
        for path in sorted(probes.corpus.suspects(harness).glob("[!.]*")):
            data = path.read_bytes()
            if path.name in _SLOW:
                self._admit_if_affordable(harness, data)
            elif path.name in _FATAL or self._is_due((harness, path.name)):
                self._admit(harness, data)
            if path.name in _FATAL + _SLOW:
                probes.corpus.banish(harness, data)
            path.unlink()
        return len(probes.crashes.all()) > known

    def _measure(self, harness: Harness, *, keep_all: bool) -> None:
        """Replay the inputs that are new to this harness on the exact build."""
        corpus = self._probes.corpus
        if is_first_time := not self._coverage.edges(
            harness
        ):  # A fuzzer that gets nowhere keeps no input, yet some code has run.
            corpus.share(_FIRST_INPUT)
        present, measured = [*members(corpus.own(harness)), *members(corpus.shared)], self._coverage.measured(harness)
        self._coverage.forget(harness, measured.difference(path.name for path in present))
        # A program needs a process for each input, too dear for those that are known to reach nothing new.
        skipped = measured | (self._pioneers if harness.origin is Origin.PROGRAM and not is_first_time else set())
        fresh = [path for path in present if path.name not in skipped]
        for start in range(0, len(fresh), _MEASURED_AT_ONCE):
            inputs = {}
            for path in fresh[start : start + _MEASURED_AT_ONCE]:
                with suppress(FileNotFoundError):  # Another worker may have banished it.
                    inputs[path.name] = path.read_bytes()
            self._measure_batch(harness, dict(sorted(inputs.items(), key=lambda item: len(item[1]))), keep_all)

    def _measure_batch(self, harness: Harness, inputs: dict[str, bytes], keep_all: bool) -> None:
        corpus = self._probes.corpus
        surveyed = self._probes.runner.survey(list(inputs.values()), harness, self._measuring)
        executions = dict(zip(inputs, surveyed, strict=True))
        harmful = {name for name, execution in executions.items() if not self._is_harmless(execution, inputs[name])}
        pioneers = self._coverage.record(harness, {name: execution.hits for name, execution in executions.items()})
        if not harness.caveat:
            self._pioneers.update(pioneers)
            for name in set(pioneers) - harmful:
                corpus.share(inputs[name])
        for name in harmful if keep_all else inputs:
            corpus.discard(harness, inputs[name])

    def _is_harmless(self, execution: Execution, data: bytes) -> bool:
        """A bad write inside a library call is carried out, and could wreck a fuzzer as it loads its corpus."""
        report = read_report(execution.log)
        if report and self._is_due((execution.harness, report.access, report.stack[:_SITE_FRAMES])):
            self._admit(execution.harness, data)
        return execution.ending is ProcessEnd.EXITED and not (report and report.fatal and report.access != "READ")

    def _is_due(self, site: object) -> bool:
        """Each stint finds the shallow sites again, so a site is replayed less and less often."""
        self._sightings[site] += 1
        count = self._sightings[site]
        return count.bit_count() == 1 or (self._has_changes and count < _SIGHTINGS_AFTER_A_CHANGE)

    def _admit_if_affordable(self, harness: Harness, data: bytes) -> None:
        """A hang takes the whole timeout to show, so hangs get only a small share of the time."""
        started = time.monotonic()
        if started >= self._next_hang:
            self._next_hang = math.inf
            self._admit(harness, data, is_slow=True)
            self._next_hang = started + (time.monotonic() - started) / _SHARE_FOR_HANGS

    def _admit(self, harness: Harness, data: bytes, *, is_slow: bool = False) -> None:
        if self._has_changes and not is_slow and len(self.suspects[harness]) < _MOST_SUSPECTS:
            self.suspects[harness].add(data)
        with self._cores_for_triage:
            self._probes.confirmer.investigate(data, harness, self._finder, insist=not is_slow)


def _focus(probes: NativeProbes, changed: Collection[Function]) -> Focus:
    if not changed:
        return Focus()
    with closing(Survey(probes.target)) as index:
        graph = CallGraph(index)
        behind = {one.name: graph.behind(index.definitions(one.entry)) for one in probes.runner.harnesses}
    lines = {(one.file, line) for one in changed for line in range(one.first_line, one.last_line + 1)}
    return Focus({name for name, functions in behind.items() if not functions.isdisjoint(changed)}, lines)
