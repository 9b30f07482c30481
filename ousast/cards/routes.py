"""The ways in which an input gets to a function, or as near to it as any has."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ousast.cards.codebase import Codebase
from ousast.cards.frontier import Approach, Frontier
from ousast.source.facts import Call, Function

_MOST_CALLERS = 200


class CallRoute(NamedTuple):
    approach: Approach
    onward: list[Function]
    """From the last function that the harness enters, which is the gate, to the one that is wanted."""
    line: int
    """Of the gate: the one that has to run."""


def routes(
    codebase: Codebase, frontier: Frontier, function: Function, line: int, gate: Call | None = None
) -> Iterator[CallRoute]:
    """The shortest first."""
    waiting, seen = deque([([function], line)]), {function}
    if gate:
        waiting.append(([gate.caller, function], gate.line))
    while waiting and len(seen) < _MOST_CALLERS:
        chain, at = waiting.popleft()
        if chain[0] in frontier.entered:
            yield from (CallRoute(approach, chain, at) for approach in frontier.approaches(chain[0], at))
            continue
        for call in codebase.callers(chain[0]):
            if call.caller not in seen and frontier.is_built(call.caller):
                seen.add(call.caller)
                waiting.append(([call.caller, *chain], call.line))


def way_in(codebase: Codebase, frontier: Frontier, route: CallRoute) -> list[Function]:
    """The shortest chain of callers from the harness's entry to the gate, or else the longest one found."""
    chains, seen = deque([route.onward[:1]]), {route.onward[0]}
    while True:
        chain = chains.popleft()
        for call in codebase.callers(chain[0]):
            if frontier.enters(route.approach.harness, call.caller) and call.caller not in seen:
                seen.add(call.caller)
                chains.append([call.caller, *chain])
        if chain[0].name == route.approach.harness.entry or not chains:
            return chain
