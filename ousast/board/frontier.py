"""Where the fuzzer stopped, and how much is to be gained behind each such place."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cache, partial
from typing import NamedTuple

from ousast.probe.build.manifest import Harness
from ousast.probe.coverage import Coverage, Reach
from ousast.probe.prober import Prober
from ousast.source import access
from ousast.source.index import Function, Index
from ousast.source.ranking import Ranking, danger, weight

_ERROR_PATH = re.compile(r"\b(goto|return|abort|exit)\b")
_LONGEST_BLOCK = 12
_MOST_BEHIND = 50


class Kind(StrEnum):
    FRONTIER = "frontier"
    """A function that was never entered, called from one that was."""
    BRANCH = "branch"
    """A risky line that never ran, in a function that did."""
    REVIEW = "review"
    """Risky code that runs, where a value that the fuzzer has not guessed may still break it."""


class Lead(NamedTuple):
    kind: Kind
    function: Function
    gate: Function
    """The function in which the way is blocked, and the line that is not reached."""
    line: int
    nearest: tuple[int, Reach]
    """The last line before it that an input has reached."""
    score: float


def functions_behind(first: Function, callees: Callable[[Function], Iterable[Function]], most: int) -> list[Function]:
    """The function and those that it leads to, the nearest first."""
    found = [first]
    for function in found:
        unseen = [callee for callee in dict.fromkeys(callees(function)) if callee not in found]
        found += unseen[: most - len(found)]
    return found


class Frontier:
    def __init__(
        self, prober: Prober, coverage: Coverage, index: Index, ranking: Ranking, added: Sequence[Harness] = ()
    ) -> None:
        self._index = index
        self._ranking = ranking
        self.lines = cache(partial(access.lines, prober.build.tree))
        function_at = cache(index.function_at)
        self._blocks: dict[Function, dict[int, Reach | None]] = defaultdict(dict)
        for harness in (*prober.fair, *added):
            places = prober.edges(harness)
            for place in set(filter(None, places)):
                if function := function_at(place.file, place.line):
                    self._blocks[function].setdefault(place.line, None)
            for place, reach in coverage.reached(harness, places):
                if function := function_at(place.file, place.line):
                    self._blocks[function][place.line] = self._blocks[function][place.line] or reach
        self.entered = {function for function, blocks in self._blocks.items() if any(blocks.values())}

    def leads(self) -> list[Lead]:
        """The best first, and one for each function."""
        found = [lead for function in sorted(self.entered) for lead in self._leads_in(function)]
        best: dict[Function, Lead] = {}
        for lead in sorted(found, key=lambda lead: -lead.score):
            best.setdefault(lead.function, lead)
        return list(best.values())

    def unreached(self) -> dict[Function, float]:
        """For each function that was built, the share of its blocks that no input has run."""
        return {function: [*blocks.values()].count(None) / len(blocks) for function, blocks in self._blocks.items()}

    def code(self, function: Function) -> str:
        return "\n".join(self.lines(function.file)[function.first_line - 1 : function.last_line])

    def _leads_in(self, gate: Function) -> Iterator[Lead]:
        blocks = self._blocks[gate]

        def lead(kind: Kind, function: Function, line: int, score: float) -> Lead:
            reached = sorted((at, reach) for at, reach in blocks.items() if reach)
            nearest = max((pair for pair in reached if pair[0] <= line), default=reached[0])
            return Lead(kind, function, gate, line, nearest, score * weight(function.file))

        # The scores rank functions never entered, then lines never run, then reviews, then clean-up.
        for call in self._index.calls(gate):
            for callee in self._unentered(call.callee):
                yield lead(Kind.FRONTIER, callee, call.line, 20 + self._worth_behind(callee))
        starts = sorted(blocks)
        for start, end in zip(starts, [*starts[1:], gate.last_line], strict=True):
            last = min(end - 1, start + _LONGEST_BLOCK)
            sinks = [sink for sink in self._ranking.sinks(gate) if start <= sink.line <= last]
            operations = {sink.operation for sink in sinks if sink.unchecked or sink.operation != "index"}
            if not blocks[start] and operations:
                block = "\n".join(self.lines(gate.file)[start - 1 : last])
                is_cleanup = operations == {"release"} and _ERROR_PATH.search(block)
                yield lead(Kind.BRANCH, gate, start, 2 if is_cleanup else 15 + danger(sinks))
        if risk := self._ranking.risk(gate):
            yield lead(Kind.REVIEW, gate, gate.last_line, min(risk / 4, 12))

    def _unentered(self, name: str) -> list[Function]:
        """If any function of that name was entered, the call may well be to that one."""
        built = [function for function in self._index.definitions(name) if function in self._blocks]
        return [] if self.entered.intersection(built) else built[:1]

    def _worth_behind(self, first: Function) -> float:
        def callees(function: Function) -> Iterator[Function]:
            return (callee for call in self._index.calls(function) for callee in self._unentered(call.callee))

        behind = functions_behind(first, callees, _MOST_BEHIND)
        return sum(self._ranking.risk(function) + len(self._blocks[function]) / 4 for function in behind)
