"""The call graph of C and C++: what each function may call, and how many calls it is from an entry point."""

import os
from collections import defaultdict, deque
from collections.abc import Container, Iterable
from typing import NamedTuple

from ousast.source.c.reader import CFacts
from ousast.source.facts import DRIVER_ENTRY, Function
from ousast.source.tree import SOURCES

_MAINS = ("main", "wmain")


class _Node(NamedTuple):
    """A function, or a macro or table through which one may be called. Its names have no class or namespace."""

    name: str
    file: int
    uses: list[str]
    in_header: bool
    is_function: bool
    static: bool
    in_test: bool
    takes_bytes: bool
    declared: bool
    """Whether this name is declared in a header that is not a test or an example."""


class CallGraph:
    def __init__(self, facts: CFacts) -> None:
        with facts.unchanging():
            self._nodes, self.functions = _nodes(facts), facts.functions()
        numbers = (number for number, node in enumerate(self._nodes) if node.is_function)
        self._by_number = dict(zip(numbers, self.functions, strict=True))
        self._numbers = {function: number for number, function in self._by_number.items()}
        self._in_file: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._shared: dict[str, list[int]] = defaultdict(list)
        """For each name, the positions in `_nodes` of its definitions that other files can use."""
        for number, node in enumerate(self._nodes):
            self._in_file[node.file, node.name].append(number)
            if (node.in_header or not node.static) and not node.in_test:
                self._shared[node.name].append(number)

    def behind(self, functions: Iterable[Function], stop_at: Container[Function] = ()) -> set[Function]:
        """Return these functions and all that they may call, without going through those in `stop_at`."""
        seen = {self._numbers[one] for one in functions if one in self._numbers and one not in stop_at}
        waiting = list(seen)
        while waiting:
            node = self._nodes[waiting.pop()]
            for name in node.uses:
                for number in self._in_file.get((node.file, name)) or self._shared.get(name, []):
                    if number not in seen and self._by_number.get(number) not in stop_at:
                        seen.add(number)
                        waiting.append(number)
        return {self._by_number[number] for number in seen if number in self._by_number}

    def distances(self) -> list[tuple[int, str] | None]:
        """Return, for each function, the number of calls from the nearest entry point and that entry point's name.

        The list is in the order of `functions`. It holds None for a function that no entry point reaches.
        """
        nodes, unvisited = self._nodes, dict(self._shared)
        used = {name for node in nodes if not node.in_test for name in node.uses}
        found = {number: (0, node.name) for number, node in enumerate(nodes) if _is_entry(node, used)}
        waiting = deque(found)
        while waiting:
            distance, entry = found[user := waiting.popleft()]
            for name in nodes[user].uses:
                for number in self._in_file.get((nodes[user].file, name)) or unvisited.pop(name, []):
                    if number in found:
                        continue
                    if nodes[number].is_function:
                        found[number] = distance + 1, entry
                        waiting.append(number)
                    else:  # Going through a macro or a table is not a call of its own.
                        found[number] = distance, entry
                        waiting.appendleft(number)
        return [found.get(number) for number in self._by_number]


def _nodes(facts: CFacts) -> list[_Node]:
    """Return the nodes of the call graph. Those that are functions are in the order of `CFacts.functions`."""
    query = """
        SELECT short, f.id, (SELECT group_concat(short, ' ') FROM uses WHERE owner = s.id), path,
            kind = 'function', static, test, takes_bytes,
            short IN (SELECT name FROM declared JOIN files ON id = file WHERE NOT test)
        FROM symbols s JOIN files f ON f.id = s.file
        WHERE kind IN ('function', 'macro', 'global') ORDER BY path, s.id
    """
    return [
        _Node(name, file, (uses or "").split(), not os.fsdecode(path).endswith(SOURCES), *flags)
        for name, file, uses, path, *flags in facts.database.rows(query)
    ]


def _is_entry(node: _Node, used: set[str]) -> bool:
    # A header-only library may make even its interface static. There, a function counts as interface unless the library
    # uses it itself.
    offered = node.declared and (not node.static or (node.in_header and node.name not in used))
    in_product = not node.in_test and (node.name in _MAINS or (offered and node.takes_bytes))
    return node.is_function and (in_product or node.name == DRIVER_ENTRY)
