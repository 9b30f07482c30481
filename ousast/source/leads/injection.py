"""Candidates where outside input reaches a sink, and their scores."""

from collections.abc import Iterator
from typing import NamedTuple

from ousast.source.caps import clip
from ousast.source.facts import last_component
from ousast.source.leads.candidate import EVIDENCE_WIDTH, Candidate, Family
from ousast.source.leads.entries import routes
from ousast.source.leads.tracing import FlowTracer, Trail
from ousast.source.polyglot.model import Hazard
from ousast.source.polyglot.program import Program, Ref

_REQUEST, _ROUTE, _OUTSIDE, _EXPORTED, _INTERNAL = 1, 0.95, 0.5, 0.55, 0.25
_NOT_BUILT, _PASSED_AS_IT_IS, _A_SETTING = 0.35, 0.7, 0.6
_CALLER, _EACH_FURTHER_CALLER, _MOST_CALLERS = 0.85, 0.7, 5
_LOWEST_SCORE = 5
_NAME_WIDTH = 48

# How likely it is a flaw, not the function's purpose, that a library lets its caller decide.
_FROM_A_CALLER = {
    Family.TEMPLATE: 0.6,
    Family.DESERIALIZATION: 0.7,
    Family.PATH: 0.45,
    Family.SSRF: 0.45,
    Family.REDIRECT: 0.6,
    Family.MARKUP: 0.9,
}
_BUILT_FROM_PARTS = (Family.SHELL, Family.PATH)


class _Lead(NamedTuple):
    score: float
    trail: Trail
    source: str
    from_request: bool


def injections(program: Program) -> Iterator[Candidate]:
    tracer = FlowTracer(program)
    for file in program.product:
        for ref in program.refs(file):
            for hazard in program.routine(ref).hazards:
                if not _is_namesake(program, ref, hazard):
                    leads = filter(None, (_lead(program, hazard, trail) for trail in tracer.trails(ref, hazard)))
                    yield from _candidates(program, ref, hazard, sorted(leads, key=lambda lead: -lead.score))


def _is_namesake(program: Program, ref: Ref, hazard: Hazard) -> bool:
    """The tree's own `open` or `exec` is judged by what it does."""
    return hazard.label.isidentifier() and bool(program.meanings(ref, hazard.label)[0])


def _lead(program: Program, hazard: Hazard, trail: Trail) -> _Lead | None:
    taint, family = trail.taint, Family(hazard.family)
    home = Ref(trail.holder.file, taint.routine)
    variable = f"`{clip(taint.variable, _NAME_WIDTH)}`"
    if taint.kind in ("request", "outside"):
        trust = _REQUEST if taint.kind == "request" else _OUTSIDE
        source = f"{variable} from " * bool(taint.variable) + clip(taint.name, _NAME_WIDTH)
    elif taint.kind != "parameter":
        return None
    elif home in routes(program):
        trust, source = _ROUTE, f"{variable} from the route"
    else:
        exported = program.routine(home).exported
        if not exported and program.links_to(home, True):
            return None  # Its callers tell what it is given.
        trust = (_EXPORTED if exported else _INTERNAL) * _FROM_A_CALLER.get(family, 1)
        trust *= _PASSED_AS_IT_IS if family in _BUILT_FROM_PARTS and not trail.built else 1
        trust *= _A_SETTING if program.rules(home.file).fits("setting", taint.name) else 1
        source = f"parameter {variable} of {'public ' * exported}{_name(program, home)}"
    score = (
        100 * trust * hazard.weight * trail.weight * (_NOT_BUILT if hazard.needs_building and not trail.built else 1)
    )
    return _Lead(score, trail, source, trust >= _ROUTE) if score >= _LOWEST_SCORE else None


def _candidates(program: Program, ref: Ref, hazard: Hazard, leads: list[_Lead]) -> Iterator[Candidate]:
    """The function that holds the sink, and a few of those that hand it outside input."""
    if not leads:
        return
    family, sink = Family(hazard.family), clip(hazard.label, _NAME_WIDTH)

    def candidate(place: Ref, line: int, score: float, evidence: str, origin: str) -> Candidate:
        return Candidate(program.function(place), line, family, clip(evidence, EVIDENCE_WIDTH), round(score, 1), origin)

    best = leads[0]
    elsewhere = best.trail.holder != ref and not best.source.startswith("parameter")
    where = f" in {_name(program, best.trail.holder)}" * elsewhere
    yield candidate(ref, hazard.line, best.score, f"{best.source}{where} reaches {sink}", "sink")
    callers: dict[Ref, _Lead] = {}
    for lead in leads:
        if lead.trail.via and not lead.trail.fetched and (lead.from_request or lead.trail.taint.built):
            callers.setdefault(lead.trail.holder, lead)
    for number, (score, trail, source, _) in enumerate(list(callers.values())[:_MOST_CALLERS]):
        through = ", ".join(_name(program, step) for step in trail.via)
        if (score := score * _CALLER * _EACH_FURTHER_CALLER**number) >= _LOWEST_SCORE:
            yield candidate(trail.holder, trail.line, score, f"{source} reaches {sink} through {through}", "caller")


def _name(program: Program, ref: Ref) -> str:
    return clip(last_component(program.routine(ref).name), _NAME_WIDTH)
