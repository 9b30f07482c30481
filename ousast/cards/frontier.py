"""Where the fuzzer stopped, and how much is to be gained behind each such place."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cache, cached_property, partial
from typing import NamedTuple, Protocol

from ousast.runners.native.build.manifest import NativeHarness
from ousast.runners.native.edges import EdgeCoverage
from ousast.runners.native.runner import NativeRunner
from ousast.source import access
from ousast.source.index import Call, Function
from ousast.source.ranking import Ranking, danger

_ERROR_PATH = re.compile(r"\b(goto|return|abort|exit)\b")
_LONGEST_BLOCK = 12
_MOST_BEHIND = 50


class GapKind(StrEnum):
    FRONTIER = "frontier"
    """A function that was never entered, called from one that was."""
    BRANCH = "branch"
    """A risky line that never ran, in a function that did."""
    REVIEW = "review"
    """Risky code that runs, where a value that the fuzzer has not guessed may still break it."""


class CoverageGap(NamedTuple):
    kind: GapKind
    function: Function
    gate: Function
    """The function in which the way is blocked, and the line that is not reached."""
    line: int
    score: float


class Approach(NamedTuple):
    """How near a harness has come to some line, and the name in the corpus of an input that did it."""

    harness: NativeHarness
    line: int
    input: str


class CallLookup(Protocol):
    """An index, or something that remembers its answers."""

    @property
    def calls(self) -> Callable[[Function], list[Call]]: ...
    @property
    def definitions(self) -> Callable[[str], list[Function]]: ...
    @property
    def function_at(self) -> Callable[[str, int], Function | None]: ...


def functions_behind(first: Function, callees: Callable[[Function], Iterable[Function]], most: int) -> list[Function]:
    """The function and those that it leads to, the nearest first."""
    found, seen = [first], {first}
    for function in found:
        if len(found) >= most:
            break
        found += [callee for callee in dict.fromkeys(callees(function)) if callee not in seen]
        seen.update(found[len(seen) :])
    return found[:most]


class Frontier:
    def __init__(
        self,
        runner: NativeRunner,
        coverage: EdgeCoverage,
        index: CallLookup,
        ranking: Ranking,
        added: Sequence[NativeHarness] = (),
    ) -> None:
        self._index = index
        self._ranking = ranking
        self._lines = cache(partial(access.lines, runner.build.tree))
        function_at = cache(index.function_at)
        self._blocks: dict[Function, dict[int, bool]] = defaultdict(dict)
        """Whether each has run, by its first line."""
        self._inputs: dict[Function, dict[NativeHarness, dict[int, str]]] = defaultdict(dict)
        harnesses = (*runner.trusted, *added)
        for harness in {one.binary: one for one in harnesses}.values():
            for place in set(filter(None, runner.edges(harness))):
                if function := function_at(place.file, place.line):
                    self._blocks[function][place.line] = False
        for harness in harnesses:
            for place, reach in coverage.reached(harness, runner.edges(harness)):
                if function := function_at(place.file, place.line):
                    self._blocks[function][place.line] = True
                    self._inputs[function].setdefault(harness, {}).setdefault(place.line, reach.input)
        self.entered = set(self._inputs)

    @cached_property
    def leads(self) -> list[CoverageGap]:
        """The best first, and one for each function."""
        found = [lead for function in sorted(self.entered) for lead in self._leads_in(function)]
        best: dict[Function, CoverageGap] = {}
        for lead in sorted(found, key=lambda lead: -lead.score):
            best.setdefault(lead.function, lead)
        return list(best.values())

    def unreached(self) -> dict[Function, float]:
        """For each function that was built, the share of its blocks that no input has run."""
        return {function: [*blocks.values()].count(False) / len(blocks) for function, blocks in self._blocks.items()}

    def is_built(self, function: Function) -> bool:
        return function in self._blocks

    def enters(self, harness: NativeHarness, function: Function) -> bool:
        return harness in self._inputs.get(function, ())

    def approaches(self, function: Function, line: int) -> list[Approach]:
        """One for each harness that enters the function, the nearest first."""
        found = []
        for harness, inputs in self._inputs[function].items():
            nearest = max((at for at in inputs if at <= line), default=min(inputs))
            found.append(Approach(harness, nearest, inputs[nearest]))
        return sorted(found, key=lambda approach: -approach.line)

    def _leads_in(self, gate: Function) -> Iterator[CoverageGap]:
        blocks = self._blocks[gate]

        def lead(kind: GapKind, function: Function, line: int, score: float) -> CoverageGap:
            return CoverageGap(kind, function, gate, line, score * self._ranking.weight(function.file))

        # The scores rank functions never entered, then lines never run, then reviews, then clean-up.
        for call in self._index.calls(gate):
            for callee in self._unentered(call.callee):
                yield lead(GapKind.FRONTIER, callee, call.line, 20 + self._worth_behind(callee))
        starts = sorted(blocks)
        for start, end in zip(starts, [*starts[1:], gate.last_line], strict=True):
            last = min(end - 1, start + _LONGEST_BLOCK)
            sinks = [sink for sink in self._ranking.sinks(gate) if start <= sink.line <= last]
            operations = {sink.operation for sink in sinks if sink.unchecked or sink.operation != "index"}
            if not blocks[start] and operations:
                block = "\n".join(self._lines(gate.file)[start - 1 : last])
                is_cleanup = operations == {"release"} and _ERROR_PATH.search(block)
                yield lead(GapKind.BRANCH, gate, start, 2 if is_cleanup else 15 + danger(sinks))
        if risk := self._ranking.risk(gate):
            yield lead(GapKind.REVIEW, gate, gate.last_line, min(risk / 4, 12))

    def _unentered(self, name: str) -> list[Function]:
        """If any function of that name was entered, the call may well be to that one."""
        built = [function for function in self._index.definitions(name) if function in self._blocks]
        return [] if self.entered.intersection(built) else built[:1]

    def _worth_behind(self, first: Function) -> float:
        def callees(function: Function) -> Iterator[Function]:
            return (callee for call in self._index.calls(function) for callee in self._unentered(call.callee))

        behind = functions_behind(first, callees, _MOST_BEHIND)
        return sum(self._ranking.risk(function) + len(self._blocks[function]) / 4 for function in behind)
