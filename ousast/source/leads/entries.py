"""Where outside input comes in: routes, and the functions that a library offers."""

from collections import defaultdict
from functools import lru_cache

from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.polyglot.model import ANY_METHOD, Route
from ousast.source.polyglot.program import Program, Ref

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
