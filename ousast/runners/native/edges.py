"""Records which input first reached each control-flow edge, and measures how near an input came to a given function."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.runners.crash import Frame
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.runners.runner import Reach, Trace
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function, split_line
from ousast.storage import Database, digest
from ousast.workspace import Target

_SCHEMA = """
CREATE TABLE journal (harness TEXT, edge INT, input TEXT, PRIMARY KEY (harness, edge));
CREATE TABLE measured (harness TEXT, input TEXT, PRIMARY KEY (harness, input)) WITHOUT ROWID
"""
_TO_BIT = bytes([0, *[1] * 255])


class FirstInput(NamedTuple):
    """Names the first input that reached a control-flow edge: the harness that ran it, and its file in the corpus."""

    harness: str
    input: str


def edge_set(hits: bytes) -> int:
    """Turn a run's hit counters into one big integer, with a byte for each control-flow edge that is 1 if it was hit.

    The union of two such sets is then a single fast `|`.
    """
    return int.from_bytes(hits.translate(_TO_BIT), "little")


def edge_numbers(edges: int) -> Iterator[int]:
    return (match.start() for match in re.finditer(b"\1", edges.to_bytes(edges.bit_length() // 8 + 1, "little")))


def places_run(places: Sequence[Frame | None], runs: Iterable[bytes]) -> set[Frame]:
    """Return the source position of each control-flow edge that any of these runs hit."""
    edges = 0
    for hits in runs:
        edges |= edge_set(hits[: len(places)])
    return set(filter(None, (places[edge] for edge in edge_numbers(edges))))


class EdgeCoverage:
    def __init__(self, build: Build) -> None:
        self._database = Database(build.folder / "coverage.db", [_SCHEMA])
        self._lock = threading.Lock()
        self._binaries = {harness.name: harness.binary for harness in build.manifest.harnesses}
        self._edges: dict[str, int] = defaultdict(int)
        for name, edges in self._database.rows("SELECT harness, group_concat(edge) FROM journal GROUP BY harness"):
            numbers = set(map(int, edges.split(",")))
            self._edges[name] = edge_set(bytes(number in numbers for number in range(max(numbers) + 1)))

    def edges(self, harness: NativeHarness) -> int:
        return self._edges[harness.name]

    def total(self) -> int:
        """Return the most control-flow edges reached in any one binary.

        Binaries share code, so a sum would overcount.
        """
        return max((self.union(binary).bit_count() for binary in set(self._binaries.values())), default=0)

    def measured(self, harness: NativeHarness) -> set[str]:
        return {name for (name,) in self._database.rows("SELECT input FROM measured WHERE harness = ?", harness.name)}

    def forget(self, harness: NativeHarness, inputs: Iterable[str]) -> None:
        """Delete the records that say that the coverage of these inputs was measured.

        Most inputs are later dropped from the corpus, and their records would pile up.
        """
        rows = ((harness.name, name) for name in inputs)
        self._database.many("DELETE FROM measured WHERE harness = ? AND input = ?", rows)

    def record(self, harness: NativeHarness, hits_by_input: dict[str, bytes]) -> list[str]:
        """Store the coverage of these inputs.

        Return those that were the first to reach some edge in the harness's binary.
        """
        widening = []
        with self._lock, self._database.transaction():
            self._binaries[harness.name] = harness.binary
            union = self.union(harness.binary)
            for name, hits in hits_by_input.items():
                if new := edge_set(hits) & ~self._edges[harness.name]:
                    rows = ((harness.name, edge, name) for edge in edge_numbers(new))
                    self._database.many("INSERT OR IGNORE INTO journal VALUES (?, ?, ?)", rows)
                    self._edges[harness.name] |= new
                    if new & ~union:
                        widening.append(name)
                        union |= new
            measured = ((harness.name, name) for name in hits_by_input)
            self._database.many("INSERT OR IGNORE INTO measured VALUES (?, ?)", measured)
        return widening

    def reached(self, harness: NativeHarness, places: Sequence[Frame | None]) -> Iterator[tuple[Frame, FirstInput]]:
        for edge, name in self._database.rows("SELECT edge, input FROM journal WHERE harness = ?", harness.name):
            if edge < len(places) and (place := places[edge]):
                yield place, FirstInput(harness.name, name)

    def union(self, binary: str) -> int:
        union = 0
        for name, edges in list(self._edges.items()):
            if self._binaries.get(name) == binary:
                union |= edges
        return union


class Aim:
    def __init__(
        self,
        target: Target,
        edges: Callable[[NativeHarness], list[Frame | None]],
        coverage: EdgeCoverage,
        harnesses: Sequence[NativeHarness],
        wanted: str,
    ) -> None:
        """`wanted` is the code that inputs should reach: a function's name, or FILE:LINE for one line in a function."""
        self._edges = edges
        self._coverage = coverage
        self._harnesses = harnesses
        self._index = CFacts(target)
        self._wanted = self._index.functions_meant(wanted)
        _, self._line = split_line(wanted)
        if not self._wanted:
            raise UsageError(f"The target defines no function {'at ' if self._line else ''}`{wanted}`.")
        binaries = {harness.binary: harness for harness in harnesses}
        watching = {binary for binary, harness in binaries.items() if self._has_counters_in_wanted(harness)}
        self._watching = {harness for harness in harnesses if harness.binary in watching}

    def measure(self, data: bytes, traces: Sequence[Trace]) -> Reach:
        """Return how near an input came to the wanted function or line, and store any new coverage that it gave."""
        name, hits_by_harness = digest(data), {trace.harness: trace.hits for trace in traces}
        counted = {harness: hits for harness in self._harnesses if (hits := hits_by_harness.get(harness.name))}
        lines: dict[str, set[int]] = {}
        new: dict[str, set[int]] = {}
        for harness, hits in counted.items():
            places = self._edges(harness)
            edges = edge_set(hits[: len(places)])
            for place in places_run(places, [hits]):
                lines.setdefault(place.file, set()).add(place.line)
            unseen = edge_numbers(edges & ~self._coverage.union(harness.binary))
            new.setdefault(harness.binary, set()).update(edge for edge in unseen if places[edge])
            self._coverage.record(harness, {name: hits})
        # Binaries share the library's code, so a sum would count it several times.
        new_edges = max(map(len, new.values()), default=None)
        closest = self._closest(lines)
        if closest and closest in self._wanted:
            if self._line and self._block(closest, counted) not in lines[closest.file]:
                before = (line for line in lines[closest.file] if closest.first_line <= line < self._line)
                return Reach(False, f"{closest.name}:{max(before, default=closest.first_line)}", new_edges)
            return Reach(True, f"{closest.name}:{self._line}" if self._line else closest.name, new_edges)
        if self._watching and counted.keys() >= self._watching:
            return Reach(False, closest.name if closest else None, new_edges)
        return Reach(None, None, new_edges)

    def _block(self, function: Function, harnesses: Iterable[NativeHarness]) -> int:
        """Return the first line of the basic block that holds the line that inputs should reach."""
        places = (place for harness in harnesses for place in self._edges(harness) if place)
        starts = {place.line for place in places if place.file == function.file and place.line >= function.first_line}
        return max((start for start in starts if start <= (self._line or 0)), default=min(starts))

    def _has_counters_in_wanted(self, harness: NativeHarness) -> bool:
        places = filter(None, self._edges(harness))
        return any(
            place.file == function.file and function.first_line <= place.line <= function.last_line
            for place in places
            for function in self._wanted
        )

    def _closest(self, lines: Mapping[str, set[int]]) -> Function | None:
        ring, seen = list(self._wanted), set(self._wanted)
        while ring:
            for function in ring:
                if any(function.first_line <= line <= function.last_line for line in lines.get(function.file, ())):
                    return function
            callers = dict.fromkeys(call.caller for function in ring for call in self._index.callers(function))
            ring = [caller for caller in callers if caller not in seen]
            seen.update(ring)
        return None
