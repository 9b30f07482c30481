"""Where outside input comes in: routes, and the functions that a library offers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.keeping import kept
from ousast.source.polyglot.model import ANY_METHOD, Route
from ousast.source.polyglot.program import Program, Ref
from ousast.workspace import Target

_MOST_VISITED = 500

Routes = dict[Ref, list[tuple[str, Route]]]


@lru_cache(maxsize=1)
def routes(program: Program) -> Routes:
    """For each handler, its routes and the files that declare them."""
    found: Routes = defaultdict(list)
    for file in program.product:
        for route in program.module(file).routes:
            if isinstance(route.handler, int):
                handlers = [ref for ref in [Ref(file, route.handler)] if not _is_helper(program, ref, route)]
            else:
                meant, certainty = program.meanings(Ref(file, route.registrar), route.handler)
                handlers = [ref for ref in meant if certainty == 1 or _takes_a_request(program, ref)]
            for handler in handlers:
                found[handler].append((file, route))
    return dict(found)


def _takes_a_request(program: Program, ref: Ref) -> bool:
    names = program.routine(ref).parameters
    return any(program.rules(ref.file).fits("whole_request", name) for name in names)


def _is_helper(program: Program, ref: Ref, route: Route) -> bool:
    """It only looks like a handler, by its signature, and other code calls it."""
    is_guessed = route.method == ANY_METHOD and not route.path
    return is_guessed and any(link.call.called for link in program.links_to(ref, True))


class WayIn(NamedTuple):
    entry: Function
    file: str
    """That declares the route, or else the entry's own."""
    route: Route | None


def ways_in(target: Target, index: Index, functions: Sequence[Function], most: int, name: str) -> list[list[WayIn]]:
    """For each function, its first entry points. The answer is kept under `name`."""

    def way(entry: Function) -> WayIn:
        ref = index.program.ref(entry)
        served = routes(index.program).get(ref, []) if ref else []
        return WayIn(entry, *served[0]) if served else WayIn(entry, entry.file, None)

    def work_out() -> list[list[WayIn]]:
        return [list(map(way, entry_points(index, function)[:most])) for function in functions]

    rows = kept(target, index, name, work_out, repr((functions, most)))
    return [[WayIn(Function(*entry), file, route and Route(*route)) for entry, file, route in own] for own in rows]


def entry_points(index: Index, function: Function) -> list[Function]:
    """The routes, then the public functions, from which it can be reached; the nearest first. None in C and C++."""
    program = index.program
    reached = [*filter(None, [program.ref(function)])]
    for ref in reached:
        callers = dict.fromkeys(link.caller for link in program.links_to(ref, True))
        reached += [caller for caller in callers if caller not in reached][: _MOST_VISITED - len(reached)]
    handlers = routes(program)
    entries = [ref for ref in reached if ref in handlers or program.routine(ref).exported]
    return [program.function(ref) for ref in sorted(entries, key=lambda ref: ref not in handlers)]
