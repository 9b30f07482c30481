"""Journals which edges have been reached, and which input reached each one first."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ousast.runners.crash import Frame
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.storage import Database

_SCHEMA = """
CREATE TABLE journal (harness TEXT, edge INT, input TEXT, PRIMARY KEY (harness, edge));
CREATE TABLE measured (harness TEXT, input TEXT, PRIMARY KEY (harness, input)) WITHOUT ROWID
"""
_TO_BIT = bytes([0, *[1] * 255])


class FirstInput(NamedTuple):
    """A harness, and the name in the corpus of the first input that reached some edge through it."""

    harness: str
    input: str


def edge_set(hits: bytes) -> int:
    """Return the edges that were hit as one big number with a byte for each, so that a union is nearly free."""
    return int.from_bytes(hits.translate(_TO_BIT), "little")


def edge_numbers(edges: int) -> Iterator[int]:
    return (match.start() for match in re.finditer(b"\1", edges.to_bytes(edges.bit_length() // 8 + 1, "little")))


def places_run(places: Sequence[Frame | None], runs: Iterable[bytes]) -> set[Frame]:
    """Return the place in the source of each edge that any of these runs hit."""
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
        """Return the most edges reached in any one binary. Edges of different binaries cannot be added up."""
        return max((self.union(binary).bit_count() for binary in set(self._binaries.values())), default=0)

    def measured(self, harness: NativeHarness) -> set[str]:
        return {name for (name,) in self._database.rows("SELECT input FROM measured WHERE harness = ?", harness.name)}

    def forget(self, harness: NativeHarness, inputs: Iterable[str]) -> None:
        """Forget that these inputs were measured. Most finds leave the corpus again, and would pile up here."""
        rows = ((harness.name, name) for name in inputs)
        self._database.many("DELETE FROM measured WHERE harness = ? AND input = ?", rows)

    def record(self, harness: NativeHarness, hits_by_input: dict[str, bytes]) -> list[str]:
        """Journal these runs, and return the inputs that were the first to reach some edge of that binary."""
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
