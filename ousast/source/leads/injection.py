"""Finds injection leads, by tracing the arguments of each dangerous call back to outside input."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from ousast.source.caps import clip
from ousast.source.facts import last_component
from ousast.source.leads.entries import routes
from ousast.source.leads.lead import EVIDENCE_WIDTH, Lead
from ousast.source.polyglot.model import Hazard, Taint, Value
from ousast.source.polyglot.program import Program, Ref
from ousast.weaknesses import BY_RULE

# A score is 100 times the sink's own weight and the factors below. The first factor is the value's origin:
_REQUEST, _ROUTE = 1, 0.95  # A part of a request, or a parameter of a route.
_OUTSIDE = 0.5  # Data from the network or from an archive.
_EXPORTED, _INTERNAL = 0.55, 0.25  # A parameter of a public function, or of a function that nothing calls.

# A library may let its caller decide on purpose, so a parameter counts for less with these rules.
_FROM_A_CALLER = {"template": 0.6, "deserialization": 0.7, "path": 0.45, "ssrf": 0.45, "redirect": 0.6, "markup": 0.9}
_BUILT_FROM_PARTS, _PASSED_AS_IT_IS = ("shell", "path"), 0.7  # The parameter is the whole command or path.
_A_SETTING = 0.6  # The parameter has a name such as `options`.

_ACROSS_CALL, _THROUGH_FIELD = 0.9, 0.7  # Each step between the origin and the sink.
_CHECKED = 0.5  # A routine on the way has a visible check, such as `commonpath`.
_NOT_BUILT = 0.35  # The sink, such as a query, is rarely a flaw unless its value was built from parts.
_CALLER, _EACH_FURTHER_CALLER = 0.85, 0.7  # The lead is a caller that hands input to the function with the sink.

_LOWEST_SCORE, _LOWEST_WEIGHT = 5, 0.1
_MOST_CALLERS, _MOST_STEPS = 5, 150
_NAME_WIDTH = 48


class Trail(NamedTuple):
    """A path along which a value flows from its origin to a dangerous call, or "sink"."""

    taint: Taint
    holder: Ref
    """The function at the start of the trail, in which the value comes from the origin `taint`."""
    line: int
    weight: float
    built: bool
    via: tuple[Ref, ...]
    """The functions that the value is passed to on its way from `holder`, ending with the one that has the sink."""
    fetched: bool
    """Whether the value was at some point returned or read from a field, and not only passed on as an argument."""


def _trails(program: Program, ref: Ref, hazard: Hazard) -> Iterator[Trail]:
    """Yield one trail for each place that the dangerous call's argument may come from, the most certain first."""
    order = count()
    waiting: list[tuple[float, int, Trail]] = []
    seen: set[object] = set()

    def follow(trail: Trail, value: Value) -> None:
        is_checked = hazard.family in program.routine(trail.holder).checks
        for taint in value:
            weight = trail.weight * taint.weight * (_CHECKED if is_checked else 1)
            if hazard.family not in taint.safe_for and weight >= _LOWEST_WEIGHT:
                step = trail._replace(taint=taint, weight=weight, built=trail.built or taint.built)
                heapq.heappush(waiting, (-weight, next(order), step))

    follow(Trail(hazard.value[0], ref, hazard.line, 1, False, (), False), hazard.value)
    while waiting and len(seen) < _MOST_STEPS:
        trail = heapq.heappop(waiting)[2]
        if (key := (trail.holder, trail.taint[:4], trail.built)) not in seen:
            seen.add(key)
            yield trail
            for earlier, value in _before(program, trail):
                follow(earlier, value)


def _before(program: Program, trail: Trail) -> Iterator[tuple[Trail, Value]]:
    """Yield each way to extend the trail one step back, to a caller, a field or a callee, with the value there."""
    taint = trail.taint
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
            step = trail._replace(holder=link.callee, weight=weight, fetched=True)
            yield step, program.routine(link.callee).returns


class _Flow(NamedTuple):
    """A trail that starts at outside input, with its score and a description of that input."""

    score: float
    trail: Trail
    source: str
    from_request: bool


def injections(program: Program) -> Iterator[Lead]:
    for file in program.product:
        for ref in program.refs(file):
            for hazard in program.routine(ref).hazards:
                if not _is_namesake(program, ref, hazard):
                    flows = filter(None, (_flow(program, hazard, trail) for trail in _trails(program, ref, hazard)))
                    yield from _leads(program, ref, hazard, sorted(flows, key=lambda flow: -flow.score))


def _is_namesake(program: Program, ref: Ref, hazard: Hazard) -> bool:
    """Return whether a call that looks dangerous, such as `open`, really calls a function of the audited tree.

    Such a call gives no lead. Any danger is found in the body of that function.
    """
    return hazard.label.isidentifier() and bool(program.meanings(ref, hazard.label)[0])


def _flow(program: Program, hazard: Hazard, trail: Trail) -> _Flow | None:
    taint, family = trail.taint, hazard.family
    home = Ref(trail.holder.file, taint.routine)
    variable = f"`{clip(taint.variable, _NAME_WIDTH)}`"
    if taint.kind in ("request", "outside"):
        trust = _REQUEST if taint.kind == "request" else _OUTSIDE
        source = clip(taint.name, _NAME_WIDTH)
        if taint.variable:
            source = f"{variable} from {source}"
    elif taint.kind != "parameter":
        return None
    elif home in routes(program):
        trust, source = _ROUTE, f"{variable} from the route"
    else:
        exported = program.routine(home).exported
        if not exported and program.links_to(home, True):
            return None  # The trails through its callers say what it is given.
        trust = (_EXPORTED if exported else _INTERNAL) * _FROM_A_CALLER.get(family, 1)
        trust *= _PASSED_AS_IT_IS if family in _BUILT_FROM_PARTS and not trail.built else 1
        trust *= _A_SETTING if program.rules(home.file).fits("setting", taint.name) else 1
        source = f"parameter {variable} of {'public ' if exported else ''}{_name(program, home)}"
    score = 100 * trust * hazard.weight * trail.weight
    if hazard.needs_building and not trail.built:
        score *= _NOT_BUILT
    return _Flow(score, trail, source, trust >= _ROUTE) if score >= _LOWEST_SCORE else None


def _leads(program: Program, ref: Ref, hazard: Hazard, flows: list[_Flow]) -> Iterator[Lead]:
    """Yield a lead for the function with the dangerous call, and for a few callers that pass it outside input."""
    if not flows:
        return
    weakness, sink = BY_RULE[hazard.family], clip(hazard.label, _NAME_WIDTH)

    def lead(place: Ref, line: int, score: float, evidence: str, origin: str) -> Lead:
        return Lead.at(program.function(place), line, weakness, clip(evidence, EVIDENCE_WIDTH), round(score, 1), origin)

    best = flows[0]
    is_elsewhere = best.trail.holder != ref and not best.source.startswith("parameter")
    where = f" in {_name(program, best.trail.holder)}" if is_elsewhere else ""
    yield lead(ref, hazard.line, best.score, f"{best.source}{where} reaches {sink}", "sink")
    callers: dict[Ref, _Flow] = {}
    for flow in flows:
        if flow.trail.via and not flow.trail.fetched and (flow.from_request or flow.trail.taint.built):
            callers.setdefault(flow.trail.holder, flow)
    for number, (score, trail, source, _) in enumerate(list(callers.values())[:_MOST_CALLERS]):
        through = ", ".join(_name(program, step) for step in trail.via)
        if (score := score * _CALLER * _EACH_FURTHER_CALLER**number) >= _LOWEST_SCORE:
            yield lead(trail.holder, trail.line, score, f"{source} reaches {sink} through {through}", "caller")


def _name(program: Program, ref: Ref) -> str:
    return clip(last_component(program.routine(ref).name), _NAME_WIDTH)
