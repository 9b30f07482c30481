"""From a sink back to where its value comes from: through parameters, fields and results."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from ousast.source.polyglot.model import Hazard, Taint, Value
from ousast.source.polyglot.program import Program, Ref

_MOST_STEPS = 150
_FAINTEST = 0.1
_ACROSS_CALL, _THROUGH_FIELD, _CHECKED = 0.9, 0.7, 0.5


class Trail(NamedTuple):
    """A way from an origin to the sink."""

    taint: Taint
    holder: Ref
    """The routine in which the value last had that origin."""
    line: int
    weight: float
    built: bool
    via: tuple[Ref, ...]
    """The routines that it is handed down through, from the holder's callee to the sink's own."""
    fetched: bool
    """It came up as a result, so the holder does not hand it to the sink."""


class FlowTracer:
    def __init__(self, program: Program) -> None:
        self._program = program

    def trails(self, ref: Ref, hazard: Hazard) -> Iterator[Trail]:
        """The strongest first, and one for each origin."""
        order = count()
        waiting: list[tuple[float, int, Trail]] = []
        seen: set[object] = set()

        def follow(trail: Trail, value: Value) -> None:
            is_checked = hazard.family in self._program.routine(trail.holder).checks
            for taint in value:
                weight = trail.weight * taint.weight * (_CHECKED if is_checked else 1)
                if hazard.family not in taint.safe_for and weight >= _FAINTEST:
                    step = trail._replace(taint=taint, weight=weight, built=trail.built or taint.built)
                    heapq.heappush(waiting, (-weight, next(order), step))

        follow(Trail(hazard.value[0], ref, hazard.line, 1, False, (), False), hazard.value)
        while waiting and len(seen) < _MOST_STEPS:
            trail = heapq.heappop(waiting)[2]
            if (key := (trail.holder, trail.taint[:4], trail.built)) not in seen:
                seen.add(key)
                yield trail
                for earlier, value in self._before(trail):
                    follow(earlier, value)

    def _before(self, trail: Trail) -> Iterator[tuple[Trail, Value]]:
        program, taint = self._program, trail.taint
        home = Ref(trail.holder.file, taint.routine)
        if taint.kind == "parameter":
            keys = taint.position, program.routine(home).parameters[taint.position]
            for link in program.links_to(home, True):
                weight = trail.weight * link.certainty * _ACROSS_CALL
                step = trail._replace(holder=link.caller, line=link.call.line, weight=weight, via=(home, *trail.via))
                yield from ((step, value) for key, value in link.call.arguments if key in keys)
        elif taint.kind == "field":
            owner = program.routine(home).owner
            for ref in program.refs(home.file):
                routine = program.routine(ref)
                if routine.owner == owner or routine.name == owner:
                    step = trail._replace(holder=ref, weight=trail.weight * _THROUGH_FIELD, fetched=True)
                    yield from ((step, value) for field, value in routine.stores if field == taint.name)
        elif taint.kind == "result":
            for link in program.links(home, program.calls(home)[taint.position]):
                weight = trail.weight * link.certainty * _ACROSS_CALL
                yield (
                    trail._replace(holder=link.callee, weight=weight, fetched=True),
                    program.routine(link.callee).returns,
                )
