"""Which edges the inputs of an audit have reached, and with which input first."""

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
    """A harness, and the name in the corpus of an input that gets there through it."""

    harness: str
    input: str


def edge_set(hits: bytes) -> int:
    """A set as a number, with a byte for each edge, so that a union costs next to nothing."""
    return int.from_bytes(hits.translate(_TO_BIT), "little")


def edge_numbers(edges: int) -> Iterator[int]:
    return (match.start() for match in re.finditer(b"\1", edges.to_bytes(edges.bit_length() // 8 + 1, "little")))


def places_run(places: Sequence[Frame | None], runs: Iterable[bytes]) -> set[Frame]:
    """Where in the source the edges lie that any of these runs hit."""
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
        """Edges of the binary that reaches the most: those of different binaries cannot be told apart."""
        return max((self.union(binary).bit_count() for binary in set(self._binaries.values())), default=0)

    def measured(self, harness: NativeHarness) -> set[str]:
        return {name for (name,) in self._database.rows("SELECT input FROM measured WHERE harness = ?", harness.name)}

    def forget(self, harness: NativeHarness, inputs: Iterable[str]) -> None:
        """That these were measured. Most of what a fuzzer finds leaves the corpus again, and would pile up here."""
        rows = ((harness.name, name) for name in inputs)
        self._database.many("DELETE FROM measured WHERE harness = ? AND input = ?", rows)

    def record(self, harness: NativeHarness, hits_by_input: dict[str, bytes]) -> list[str]:
        """Returns the inputs that reached an edge which no harness of that binary had."""
        pioneers = []
        with self._lock, self._database.transaction():
            self._binaries[harness.name] = harness.binary
            union = self.union(harness.binary)
            for name, hits in hits_by_input.items():
                if new := edge_set(hits) & ~self._edges[harness.name]:
                    rows = ((harness.name, edge, name) for edge in edge_numbers(new))
                    self._database.many("INSERT OR IGNORE INTO journal VALUES (?, ?, ?)", rows)
                    self._edges[harness.name] |= new
                    if new & ~union:
                        pioneers.append(name)
                        union |= new
            measured = ((harness.name, name) for name in hits_by_input)
            self._database.many("INSERT OR IGNORE INTO measured VALUES (?, ?)", measured)
        return pioneers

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
