"""The C and C++ index as a whole, for ranking and listing. Reading and searching have no time to load this."""

import os
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import NamedTuple

from ousast.source.facts import Function, Sink
from ousast.source.native import NativeIndex
from ousast.source.store import MIGRATIONS
from ousast.source.tree import SOURCES
from ousast.storage import digest


class Node(NamedTuple):
    """A function, or a macro or table through which one may be called. Names are without their qualifiers."""

    name: str
    file: int
    uses: list[str]
    in_header: bool
    is_function: bool
    static: bool
    in_test: bool
    takes_bytes: bool
    declared: bool
    """In a header of the product."""


class Survey(NativeIndex):
    def unchanging(self) -> AbstractContextManager[None]:
        """Answers within the block agree with each other, whoever refreshes meanwhile."""
        return self._database.transaction()

    def content_key(self) -> str:
        rows = self._database.rows("SELECT path, content FROM files ORDER BY path")
        return digest(*MIGRATIONS, *(part for row in rows for part in row))

    def sinks(self) -> dict[Function, list[Sink]]:
        by_owner = defaultdict(list)
        with self.unchanging():
            for row in self._database.rows("SELECT owner, line, operation, unchecked FROM sinks ORDER BY 1, position"):
                by_owner[row[0]].append(Sink._make(row[1:]))
            owners = self._functions("AND s.id IN (SELECT owner FROM sinks) ORDER BY s.id")
        return dict(zip(owners, by_owner.values(), strict=True))

    def graph(self) -> list[Node]:
        """Its functions come in the order of `functions`."""
        query = """
            SELECT short, f.id, (SELECT group_concat(short, ' ') FROM uses WHERE owner = s.id), path,
                kind = 'function', static, test, takes_bytes,
                short IN (SELECT name FROM declared JOIN files ON id = file WHERE NOT test)
            FROM symbols s JOIN files f ON f.id = s.file
            WHERE kind IN ('function', 'macro', 'global') ORDER BY path, s.id
        """
        return [
            Node(name, file, (uses or "").split(), not os.fsdecode(path).endswith(SOURCES), *flags)
            for name, file, uses, path, *flags in self._database.rows(query)
        ]
