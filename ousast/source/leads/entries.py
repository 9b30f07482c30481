"""Finds where outside input comes in: at a web application's routes, and at a library's public functions."""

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
    """Return the result of `work_out`, cached until the tree changes. Tracing data flow can take many seconds."""
    key = digest(index.polyglot.content_key(), question, *our_code(*MADE_BY))
    return remembered(target.folder / "flows" / f"{name}.json", key, work_out)


@lru_cache(maxsize=1)
def routes(program: Program) -> Routes:
    """Map each function that handles web requests to its routes, each with the file that declares it."""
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
    """Return whether a function only looks like a web handler: it has no declared route, and other code calls it."""
    is_guessed = route.method == ANY_METHOD and not route.path
    return is_guessed and any(link.call.called for link in program.links_to(ref, True))


class WayIn(NamedTuple):
    entry: Function
    file: str
    """The file that declares `route`. If there is no route, it is the file that defines the function `entry`."""
    route: Route | None


def ways_in(target: Target, index: Index, functions: Sequence[Function], most: int, name: str) -> list[list[WayIn]]:
    """For each function, return up to `most` web handlers or public functions that reach it. Cache them as `name`."""

    def way(entry: Function) -> WayIn:
        ref = index.program.ref(entry)
        served = routes(index.program).get(ref, []) if ref else []
        return WayIn(entry, *served[0]) if served else WayIn(entry, entry.file, None)

    def work_out() -> list[list[WayIn]]:
        return [list(map(way, entry_points(index, function)[:most])) for function in functions]

    rows = cached(target, index, name, work_out, repr((functions, most)))
    return [[WayIn(Function(*entry), file, route and Route(*route)) for entry, file, route in own] for own in rows]


def entry_points(index: Index, function: Function) -> list[Function]:
    """Return the web handlers and the public functions from which calls lead to `function`.

    The handlers come first, and each group starts with the nearest. The list is empty for C and C++.
    """
    program = index.program
    reached = [*filter(None, [program.ref(function)])]
    for ref in reached:
        callers = dict.fromkeys(link.caller for link in program.links_to(ref, True))
        reached += [caller for caller in callers if caller not in reached][: _MOST_VISITED - len(reached)]
    handlers = routes(program)
    entries = [ref for ref in reached if ref in handlers or program.routine(ref).exported]
    return [program.function(ref) for ref in sorted(entries, key=lambda ref: ref not in handlers)]
