"""Measures whether an input reached the function that it was meant for, and if not, how near it came."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ousast.errors import UsageError
from ousast.runners.crash import Frame
from ousast.runners.native.build.manifest import NativeHarness
from ousast.runners.native.edges import EdgeCoverage, edge_numbers, edge_set, places_run
from ousast.runners.runner import Reach, Trace
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function, split_line
from ousast.storage import digest
from ousast.workspace import Target


class Aim:
    def __init__(
        self,
        target: Target,
        edges: Callable[[NativeHarness], list[Frame | None]],
        coverage: EdgeCoverage,
        harnesses: Sequence[NativeHarness],
        wanted: str,
    ) -> None:
        """`wanted` is a function, or FILE:LINE for one of its lines."""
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
        """Return how near the input came. The edges that it was the first to reach are also journalled."""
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
        """Return the first line of the block that holds the wanted line."""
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
