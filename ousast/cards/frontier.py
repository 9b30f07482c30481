"""Finds the places in C and C++ that the fuzzer did not get past, and scores each by the risky code beyond it."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import cache, cached_property, partial
from typing import NamedTuple

from ousast.cards.codebase import NativeCodebase, nearest_first
from ousast.runners.native.build.manifest import Build, Manifest, NativeHarness
from ousast.runners.native.runner import NativeRunner
from ousast.sandbox.local import Sandbox
from ousast.settings.target import load_settings
from ousast.source import access
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function
from ousast.source.ranking import danger
from ousast.storage import locked
from ousast.workspace import Target

UNENTERED_SCORE, UNRUN_LINE_SCORE = 20, 15
"""The base scores of a function that was never entered and of a line that never ran.

Both rank above a second look at code that has run, and clean-up code ranks last.
"""
MOST_BEHIND = 50

_BEST_REVIEW_SCORE, _CLEANUP_SCORE = 12, 2
_ERROR_PATH = re.compile(r"\b(goto|return|abort|exit)\b")
_LONGEST_BLOCK = 12


class GapKind(StrEnum):
    FRONTIER = "frontier"
    """A function was never entered, although its caller was."""
    BRANCH = "branch"
    """A risky line never ran, although its function was entered."""
    REVIEW = "review"
    """Risky code runs, but a value that the fuzzer has not guessed may still break it."""


class CoverageGap(NamedTuple):
    kind: GapKind
    function: Function
    entered: Function
    """The last function that inputs do enter on the way to `function`. It may be `function` itself."""
    line: int
    """The line of `entered` that an input has to reach."""
    score: float


class Approach(NamedTuple):
    """An approach says how near a harness has come to some line."""

    harness: NativeHarness
    line: int
    input: str
    """The name of an input in the fuzzer's corpus that got as far as `line`."""


class BlockCoverage:
    """Records which basic blocks of each function have run, and through which harness and input."""

    def __init__(
        self,
        runner: NativeRunner,
        harnesses: Sequence[NativeHarness],
        function_at: Callable[[str, int], Function | None],
    ) -> None:
        self.blocks: dict[Function, dict[int, bool]] = defaultdict(dict)
        """For each function that was built, whether the block that starts on each line has run."""
        self._inputs: dict[Function, dict[NativeHarness, dict[int, str]]] = defaultdict(dict)
        for harness in {one.binary: one for one in harnesses}.values():
            for place in set(filter(None, runner.edges(harness))):
                if function := function_at(place.file, place.line):
                    self.blocks[function][place.line] = False
        for harness in harnesses:
            for place, reach in runner.coverage.reached(harness, runner.edges(harness)):
                if function := function_at(place.file, place.line):
                    self.blocks[function][place.line] = True
                    self._inputs[function].setdefault(harness, {}).setdefault(place.line, reach.input)
        self.entered = set(self._inputs)

    def entered_by(self, harness: NativeHarness) -> set[Function]:
        return {function for function, harnesses in self._inputs.items() if harness in harnesses}

    def approaches(self, function: Function, line: int) -> list[Approach]:
        """Return how near each harness that enters the function has come to the line, the nearest first."""
        found = []
        for harness, inputs in self._inputs.get(function, {}).items():
            nearest = max((at for at in inputs if at <= line), default=min(inputs))
            found.append(Approach(harness, nearest, inputs[nearest]))
        return sorted(found, key=lambda approach: -approach.line)


class Frontier(BlockCoverage):
    def __init__(self, runner: NativeRunner, harnesses: Sequence[NativeHarness], codebase: NativeCodebase) -> None:
        super().__init__(runner, harnesses, codebase.function_at)
        self.codebase = codebase
        self._lines = cache(partial(access.lines, runner.tree))

    @cached_property
    def gaps(self) -> list[CoverageGap]:
        """The coverage gap with the highest score in each function, sorted from the highest score down."""
        found = [gap for function in sorted(self.entered) for gap in self._gaps_in(function)]
        best: dict[Function, CoverageGap] = {}
        for gap in sorted(found, key=lambda gap: -gap.score):
            best.setdefault(gap.function, gap)
        return list(best.values())

    def _gaps_in(self, entered: Function) -> Iterator[CoverageGap]:
        blocks, ranking = self.blocks[entered], self.codebase.ranking

        def gap(kind: GapKind, function: Function, line: int, score: float) -> CoverageGap:
            return CoverageGap(kind, function, entered, line, score * ranking.weight(function.file))

        for call in self.codebase.calls(entered):
            for callee in self._unentered(call.callee):
                yield gap(GapKind.FRONTIER, callee, call.line, UNENTERED_SCORE + self._worth_behind(callee))
        starts = sorted(blocks)
        for start, end in zip(starts, [*starts[1:], entered.last_line], strict=True):
            last = min(end - 1, start + _LONGEST_BLOCK)
            sinks = [sink for sink in ranking.sinks(entered) if start <= sink.line <= last]
            operations = {sink.operation for sink in sinks if sink.unchecked or sink.operation != "index"}
            if not blocks[start] and operations:
                block = "\n".join(self._lines(entered.file)[start - 1 : last])
                is_cleanup = operations == {"release"} and _ERROR_PATH.search(block)
                score = _CLEANUP_SCORE if is_cleanup else UNRUN_LINE_SCORE + danger(sinks)
                yield gap(GapKind.BRANCH, entered, start, score)
        if risk := ranking.risk(entered):
            yield gap(GapKind.REVIEW, entered, entered.last_line, min(risk / 4, _BEST_REVIEW_SCORE))

    def _unentered(self, name: str) -> list[Function]:
        """Return a list with one compiled function of this name, if no input has entered it.

        If any function of this name was entered, the list is empty, since a call by name may mean that one.
        """
        built = [function for function in self.codebase.definitions(name) if function in self.blocks]
        return [] if self.entered.intersection(built) else built[:1]

    def _worth_behind(self, first: Function) -> float:
        def callees(function: Function) -> Iterator[Function]:
            return (callee for call in self.codebase.calls(function) for callee in self._unentered(call.callee))

        behind = nearest_first(first, callees, MOST_BEHIND)
        return sum(self.codebase.risk(function) + len(self.blocks[function]) / 4 for function in behind)


def unreached(target: Target, index: CFacts, sandbox: Sandbox) -> dict[Function, float]:
    """Return, for each function, the share of its basic blocks that the latest audit did not run.

    This reads the stored coverage and builds nothing. Files that have changed since that audit are left out.
    """
    journal = max(target.folder.glob("builds/*/coverage.db"), key=lambda path: path.stat().st_mtime, default=None)
    if not journal:
        return {}
    with locked(journal.parent.with_suffix(".in-use"), shared=True):
        build = Build(journal.parent, Manifest.loads(journal.with_name("manifest.json").read_text()))
        runner = NativeRunner(target, build, load_settings(target), sandbox)
        if not runner.coverage.total():
            return {}
        blocks = BlockCoverage(runner, runner.trusted, cache(index.function_at)).blocks
        unchanged = set(filecmp.cmpfiles(build.tree, target.source, {one.file for one in blocks}, shallow=False)[0])
    return {one: [*ran.values()].count(False) / len(ran) for one, ran in blocks.items() if one.file in unchanged}
