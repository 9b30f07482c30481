"""How many calls lie between each function and the nearest place where input comes in."""

from collections import defaultdict, deque
from collections.abc import Sequence

from ousast.source.facts import DRIVER_ENTRY
from ousast.source.survey import Node

_MAINS = ("main", "wmain")


def distances(nodes: Sequence[Node]) -> list[tuple[int, str] | None]:
    """For each function among the nodes: its distance and the entry point's name, or None if there is no way."""
    in_file: dict[tuple[int, str], list[int]] = defaultdict(list)
    shared: dict[str, list[int]] = defaultdict(list)
    for number, node in enumerate(nodes):
        in_file[node.file, node.name].append(number)
        if (node.in_header or not node.static) and not node.in_test:
            shared[node.name].append(number)
    used = {name for node in nodes if not node.in_test for name in node.uses}
    found = {number: (0, node.name) for number, node in enumerate(nodes) if _is_entry(node, used)}
    waiting = deque(found)
    while waiting:
        distance, entry = found[user := waiting.popleft()]
        for name in nodes[user].uses:
            for number in in_file.get((nodes[user].file, name)) or shared.pop(name, []):
                if number in found:
                    continue
                # Going through a macro or a table is not a call of its own.
                found[number] = distance + nodes[number].is_function, entry
                (waiting.append if nodes[number].is_function else waiting.appendleft)(number)
    return [found.get(number) for number, node in enumerate(nodes) if node.is_function]


def _is_entry(node: Node, used: set[str]) -> bool:
    # A library of headers alone may make even its interface static. Its helpers are those that it uses itself.
    offered = node.declared and (not node.static or (node.in_header and node.name not in used))
    in_product = not node.in_test and (node.name in _MAINS or (offered and node.takes_bytes))
    return node.is_function and (in_product or node.name == DRIVER_ENTRY)
