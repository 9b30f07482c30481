"""Finds where outside input comes in: at routes, and at a library's public functions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ousast.formats import remembered
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.polyglot.model import ANY_METHOD, Route
from ousast.source.polyglot.program import Program, Ref
from ousast.storage import digest
from ousast.version import our_code
from ousast.workspace import Target

_MOST_VISITED = 500

Routes = dict[Ref, list[tuple[str, Route]]]


MADE_BY = ("source/leads", "source/polyglot", "weaknesses.py")
"""The code of ousast that finds leads. A change to it makes the cached leads stale."""


def cached(target: Target, index: Index, name: str, work_out: Callable[[], object], question: str = "") -> Any:
    """Return the answer of `work_out`, which is stored until the tree changes. Data flow can take many seconds."""
    key = digest(index.polyglot.content_key(), question, *our_code(*MADE_BY))
    return remembered(target.folder / "flows" / f"{name}.json", key, work_out)


@lru_cache(maxsize=1)
def routes(program: Program) -> Routes:
    """Return each handler's routes, each with the file that declares it."""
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
    """Return whether a function only has the signature of a handler, and is in fact called by other code."""
    is_guessed = route.method == ANY_METHOD and not route.path
    return is_guessed and any(link.call.called for link in program.links_to(ref, True))


class WayIn(NamedTuple):
    entry: Function
    file: str
    """The file that declares the route, or the entry's own file if there is no route."""
    route: Route | None


def ways_in(target: Target, index: Index, functions: Sequence[Function], most: int, name: str) -> list[list[WayIn]]:
    """Return up to `most` entry points for each function. The answer is cached under `name`."""

    def way(entry: Function) -> WayIn:
        ref = index.program.ref(entry)
        served = routes(index.program).get(ref, []) if ref else []
        return WayIn(entry, *served[0]) if served else WayIn(entry, entry.file, None)

    def work_out() -> list[list[WayIn]]:
        return [list(map(way, entry_points(index, function)[:most])) for function in functions]

    rows = cached(target, index, name, work_out, repr((functions, most)))
    return [[WayIn(Function(*entry), file, route and Route(*route)) for entry, file, route in own] for own in rows]


def entry_points(index: Index, function: Function) -> list[Function]:
    """Return the handlers and then the public functions that reach `function`, nearest first. C and C++ have none."""
    program = index.program
    reached = [*filter(None, [program.ref(function)])]
    for ref in reached:
        callers = dict.fromkeys(link.caller for link in program.links_to(ref, True))
        reached += [caller for caller in callers if caller not in reached][: _MOST_VISITED - len(reached)]
    handlers = routes(program)
    entries = [ref for ref in reached if ref in handlers or program.routine(ref).exported]
    return [program.function(ref) for ref in sorted(entries, key=lambda ref: ref not in handlers)]
