"""Fuzzes C and C++ with libFuzzer on an optimised build, and measures coverage on an unoptimised one."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress

from ousast.errors import CannotRun
from ousast.runners.corpus import members
from ousast.runners.crash import Frame
from ousast.runners.fuzzer import Fuzzer, FuzzOptions, FuzzResult, Investigate, Style, Suspect
from ousast.runners.harness import Delivery, Harness, Origin
from ousast.runners.native import seeds
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import NativeHarness, Variant, native
from ousast.runners.native.edges import edge_numbers
from ousast.runners.native.execution import Execution, ProcessEnd
from ousast.runners.native.libfuzzer import STYLES, LibFuzzer
from ousast.runners.native.runner import NativeRunner
from ousast.runners.sanitizer_reports import read_report
from ousast.source.c.call_graph import CallGraph
from ousast.source.c.reader import CFacts
from ousast.source.index import Index

_MEASURED_AT_ONCE = 1024
_SMALL_CORPUS = 2000
_FIRST_INPUT = b"\n"
_SITE_FRAMES = 4
_SLOW = ("hang", "timeout", "slow")
_FATAL = ("crash", "oom")


class NativeFuzzer(Fuzzer):
    styles = STYLES
    shortest_turn = 0.3

    def __init__(self, runner: NativeRunner, options: FuzzOptions) -> None:
        super().__init__()
        self._runner = runner
        self._options = options
        self._corpus = runner.corpus
        self._coverage = runner.coverage
        with closing(Index(runner.target)) as index:
            self._libfuzzer = LibFuzzer(
                runner.build, runner.corpus, seeds.dictionary(index.c.literals()), options.fuzzing
            )
        self._busy = defaultdict[Harness, threading.Lock](threading.Lock)
        self._compacted_sizes: dict[Harness, float] = {}
        self._widening_inputs: set[str] = set()
        """The names of the inputs that were the first to reach some control-flow edge."""
        self._failed: set[str] = set()
        self._numbering = _EdgeNumbering(runner, options)
        self._leading_to_change = _leading_to_change(runner, options)

    @property
    def harnesses(self) -> Sequence[Harness]:
        return self._runner.harnesses

    def prepare(self, investigate: Investigate) -> None:
        runner = self._runner
        for seed in seeds.seeds(runner.target.source, runner.settings.seeds):
            self._corpus.share(seed)
        for harness in runner.harnesses:
            self._hand_over_suspects(harness, investigate)
        # The library is compiled now, on all cores. If this harness is at fault, its turn will say so.
        for harness in sorted(runner.harnesses, key=lambda one: one.origin is Origin.MODEL)[:1]:
            with suppress(CannotRun):
                binary(runner.build, harness, Variant.FUZZING, self._options.fuzzing)

    def fuzz(self, harness: Harness, style: Style, seconds: float, investigate: Investigate) -> FuzzResult:
        harness = native(harness)
        result = self._libfuzzer.run(harness, style, seconds)
        with self._busy[harness]:
            self._hand_over_suspects(harness, investigate)
            self._measure(harness, investigate, keep_all=not style.floods)
            edges = self._numbering.edges(harness)
        return result._replace(edges=edges, enters_change=bool(edges & self._numbering.changed))

    def tidy_corpus(self, harness: Harness) -> None:
        """Shrink the harness's corpus if it has grown too large.

        This can take minutes, so fuzzing goes on meanwhile.
        """
        folder = self._corpus.own(harness)
        with self._busy[harness]:
            if len(members(folder)) <= 2 * self._compacted_sizes.get(harness, _SMALL_CORPUS):
                return
            self._compacted_sizes[harness] = math.inf
        self._libfuzzer.compact(native(harness))
        self._compacted_sizes[harness] = max(len(members(folder)), _SMALL_CORPUS)

    def note_failure(self, what: str, error: CannotRun) -> None:
        """Note that one harness could not be fuzzed. Raise `error` if all have failed, or if `what` is no harness.

        When every harness fails, the cause is in the build or the machine.
        """
        self._failed.add(what)
        if what not in (names := {harness.name for harness in self.harnesses}) or self._failed >= names:
            raise error
        self._runner.notes.append(f"The harness {what} could not be fuzzed: {error}")

    def edges_reached(self, harness: Harness) -> int:
        return self._coverage.edges(native(harness)).bit_count()

    def leads_to_change(self, harness: Harness) -> bool:
        return harness.name in self._leading_to_change

    def _hand_over_suspects(self, harness: NativeHarness, investigate: Investigate) -> None:
        """Pass each input at which libFuzzer saw a fault to `investigate`.

        The input's file is deleted only afterwards, so that none is lost if ousast is killed.
        """
        for path in sorted(self._corpus.suspects(harness).glob("[!.]*")):
            data, stops_the_fuzzer = path.read_bytes(), path.name in _FATAL + _SLOW
            investigate(Suspect(data, harness, None if stops_the_fuzzer else path.name, is_slow=path.name in _SLOW))
            if stops_the_fuzzer:
                self._corpus.banish(harness, data)
            path.unlink()

    def _measure(self, harness: NativeHarness, investigate: Investigate, *, keep_all: bool) -> None:
        """Measure the coverage of the inputs that are new to this harness, by running them on the unoptimised build."""
        corpus = self._corpus
        if is_first_time := not self._coverage.edges(harness):
            corpus.share(_FIRST_INPUT)  # A fuzzer that gets nowhere keeps no input, yet some code has run.
        present, skipped = [*members(corpus.own(harness)), *members(corpus.shared)], self._coverage.measured(harness)
        self._coverage.forget(harness, skipped.difference(path.name for path in present))
        if harness.delivery is Delivery.FILE and not is_first_time:
            # A program needs a process for each input, which is too dear for one that reaches nothing new.
            skipped |= self._widening_inputs
        fresh = [path for path in present if path.name not in skipped]
        for start in range(0, len(fresh), _MEASURED_AT_ONCE):
            inputs = {}
            for path in fresh[start : start + _MEASURED_AT_ONCE]:
                with suppress(FileNotFoundError):  # Another turn may have banished it.
                    inputs[path.name] = path.read_bytes()
            shortest_first = dict(sorted(inputs.items(), key=lambda item: len(item[1])))
            self._measure_batch(harness, shortest_first, investigate, keep_all=keep_all)

    def _measure_batch(
        self, harness: NativeHarness, inputs: dict[str, bytes], investigate: Investigate, *, keep_all: bool
    ) -> None:
        surveyed = self._runner.survey(list(inputs.values()), harness, self._options.measuring)
        executions = dict(zip(inputs, surveyed, strict=True))
        for name, execution in executions.items():
            if report := read_report(execution.log):
                investigate(Suspect(inputs[name], harness, (report.access, report.stack[:_SITE_FRAMES])))
        harmful = {name for name, execution in executions.items() if _could_wreck_a_fuzzer(execution)}
        widening = self._coverage.record(harness, {name: execution.hits for name, execution in executions.items()})
        if not harness.caveat:
            self._widening_inputs.update(widening)
            for name in set(widening) - harmful:
                self._corpus.share(inputs[name])
        for name in harmful if keep_all else inputs:
            self._corpus.discard(harness, inputs[name])


class _EdgeNumbering:
    """Numbers control-flow edges by their place in the source, so that the coverage of two binaries can be compared."""

    def __init__(self, runner: NativeRunner, options: FuzzOptions) -> None:
        self.changed = 0
        """A bit set of the edges that lie in functions which changed since the --since revision."""
        self._runner = runner
        self._changed_lines = {
            (one.file, line) for one in options.changed for line in range(one.first_line, one.last_line + 1)
        }
        self._numbers: dict[tuple[Frame | None, int], int] = {}
        self._by_binary: dict[str, list[int]] = {}
        self._lock = threading.Lock()

    def edges(self, harness: NativeHarness) -> int:
        if harness.binary not in self._by_binary:
            self._by_binary[harness.binary] = self._number(self._runner.edges(harness))
        numbers = self._by_binary[harness.binary]
        bits = bytearray(len(self._numbers) // 8 + 1)
        for number in (numbers[edge] for edge in edge_numbers(self._runner.coverage.edges(harness))):
            bits[number // 8] |= 1 << number % 8
        return int.from_bytes(bits, "little")

    def _number(self, places: Sequence[Frame | None]) -> list[int]:
        numbers, seen = [], Counter[Frame | None]()
        with self._lock:
            for place in places:
                if place:
                    seen[place] += 1
                numbers.append(self._numbers.setdefault((place, seen[place]), len(self._numbers)))
                if place and (place.file, place.line) in self._changed_lines:
                    self.changed |= 1 << numbers[-1]
        return numbers


def _could_wreck_a_fuzzer(execution: Execution) -> bool:
    """Return whether an input should be kept out of the corpus, as it could kill or corrupt a fuzzer that loads it.

    The fuzzing build goes on after a sanitizer's report, so a bad write inside a library call really happens.
    """
    report = read_report(execution.log)
    return execution.ending is not ProcessEnd.EXITED or bool(report and report.fatal and report.access != "READ")


def _leading_to_change(runner: NativeRunner, options: FuzzOptions) -> set[str]:
    if not options.changed:
        return set()
    with closing(CFacts(runner.target)) as index:
        graph = CallGraph(index)
        behind = {harness.name: graph.behind(index.definitions(harness.entry)) for harness in runner.harnesses}
    return {name for name, functions in behind.items() if not functions.isdisjoint(options.changed)}
