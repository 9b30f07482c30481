"""Calls the routes and public functions that reach a lead with markers as input, and caches the results.

A marker is a harmless word. If it arrives at the dangerous call, the lead is proven.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, urlencode

from ousast.review.tree import Tree
from ousast.runners.oracles.markers import MARKERS, POLLUTING_JSON
from ousast.runners.registry import language_of_file
from ousast.runners.testcases.language import language_class
from ousast.runners.testcases.marker_search import MarkerResult, MarkerSearch
from ousast.runs.units import Units
from ousast.sandbox.parallel import in_parallel
from ousast.source.facts import Function
from ousast.source.leads.entries import ways_in
from ousast.source.leads.lead import Lead
from ousast.source.polyglot.model import ANY_METHOD, Route
from ousast.storage import digest
from ousast.weaknesses import Injection

_ENTRIES_PER_LEAD, _MOST_FIELDS, _MOST_REQUESTS = 4, 12, 400
_PLACEHOLDER = re.compile(r"<(?:\w+:)?(\w+)>|\{(\w+)(?::\w+)?\}|:(\w+)\??|(\*)\w*")
_FIELD = re.compile(r"""["'](\w+)["']|\.(\w+)\b(?![(.\[])|[({,]\s*(\w+)(?=\s*[:=,})])""")
_HANDLER = re.compile(r"[^(]*\(req(uest)?, res(ponse)?\b[^)]*\)\s*[{=]")
_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"

_SECONDS = 120
"""The time limit for trying the entry points of one language. Those left untried wait for the next audit."""

_TASK, _HUNTED = "prove", "prove-hunted"
_FEWEST_FOR_A_JOB = 32
"""The fewest entry points that are worth a parallel sandbox job, since each job loads the target anew."""

Request = tuple[str, ...]
"""An HTTP request is a method and a URL, and perhaps a body with its content type."""


class EntryPoint(NamedTuple):
    entry: Function
    leads: list[Lead]
    spec: dict[str, object]
    """Which function or route to call, and with which marked inputs. It is sent into the sandbox as JSON."""

    @property
    def id(self) -> str:
        return digest(json.dumps(self.spec))

    @property
    def file(self) -> str:
        """The file that has to be imported in order to call this entry point."""
        return str(self.spec["file"])


def has_oracle(language: str) -> bool:
    return language_class(language).oracle is not None


def language_of(lead: Lead) -> str | None:
    """Return the name of the runner that could prove this lead by watching its dangerous call, or None."""
    language = language_of_file(lead.file)
    return language if language and lead.kind in MARKERS and has_oracle(language) else None


def sinks_of(leads: Sequence[Lead]) -> list[tuple[str, int]]:
    return sorted({(lead.file, lead.line) for lead in leads})


def entry_points(tree: Tree, leads: Sequence[Lead]) -> Iterator[EntryPoint]:
    """Yield the entry points that reach these leads, in the order of the best lead that each reaches."""
    if not leads:
        return
    reaching = defaultdict(list)
    ways = {}
    # The languages are asked about in turn, so each has a cache of its own.
    name, functions = f"entries-{language_of(leads[0])}", [lead.definition for lead in leads]
    for lead, own in zip(leads, ways_in(tree.target, tree.index, functions, _ENTRIES_PER_LEAD, name), strict=True):
        for way in own:
            reaching[way.entry].append(lead)
            ways[way.entry] = way
    for entry, reached in reaching.items():
        kinds = sorted({Injection(lead.kind) for lead in reached})
        lines = tree.lines(entry.file)[entry.first_line - 1 : entry.last_line]
        text, markers = "\n".join(lines), [marker for kind in kinds for marker in MARKERS[kind]]
        pollutes = Injection.PROTOTYPE in kinds
        spec: dict[str, object] = {"file": entry.file, "name": entry.name.split("::"), "markers": markers}
        spec |= {"text": text, "lines": len(lines), "pollutes": pollutes, "requests": []}
        spec["sinks"] = sinks_of(reached)
        _, file, route = ways[entry]
        if not route and _HANDLER.match(text):
            route = Route(ANY_METHOD, "/", entry.first_line, entry.name, 0, [])
        if route:
            requests = islice(_requests(route, text, markers, pollutes=pollutes), _MOST_REQUESTS)
            spec |= {"file": file, "requests": list(requests)}
        yield EntryPoint(entry, reached, spec)


def _requests(route: Route, handler: str, markers: Sequence[str], *, pollutes: bool) -> Iterator[Request]:
    """Yield HTTP requests for the route. Each has a marker word in one path, query or body value, and 1 in the rest."""
    template = "/" + route.path.lstrip("/")
    in_path = [_name(match) for match in _PLACEHOLDER.finditer(template)]
    fields = [name for name in dict.fromkeys(map(_name, _FIELD.finditer(handler))) if name not in in_path]
    plain = dict.fromkeys(fields[:_MOST_FIELDS], "1")
    methods = ["GET", "POST"] if route.method == ANY_METHOD else re.findall("[A-Z]+", route.method)

    def sent(values: dict[str, str]) -> Iterator[Request]:
        path = _PLACEHOLDER.sub(lambda match: quote(values.get(_name(match), "1"), safe=""), template)
        others = {name: value for name, value in values.items() if name not in in_path}
        for method in methods:
            yield method, f"{path}?{urlencode(others)}".rstrip("?")
            if method != "GET":
                yield method, path, urlencode(others), _FORM
                yield method, path, json.dumps(others), _JSON

    if pollutes:
        bodies = [POLLUTING_JSON, *(f'{{"{name}": {POLLUTING_JSON}}}' for name in plain)]
        yield from ((method, _PLACEHOLDER.sub("1", template), body, _JSON) for method in methods for body in bodies)
    for marker in markers:
        for name in (*in_path, *plain):
            yield from sent(plain | {name: marker})


def _name(match: re.Match[str]) -> str:
    return next(filter(None, match.groups()))


class CachedSearch(NamedTuple):
    search: MarkerSearch
    units: Units

    def outcomes(self, entry_points: Sequence[EntryPoint], is_over: Callable[[], bool]) -> dict[str, MarkerResult]:
        """Try the entry points until time runs out, and return the results by id. Untried ones have no result.

        Results from earlier audits of the same code are reused.
        """
        maker = self._maker()
        known = {name: MarkerResult.stored(fields) for name, fields in self.units.results(_TASK, maker).items()}
        self.search.log_lines(known)  # The cached results outlast a staged tree that `clean` has removed.
        deadline = time.monotonic() + _SECONDS

        def send(share: Sequence[EntryPoint]) -> dict[str, MarkerResult]:
            fresh = self.search.send([point.spec | {"id": point.id} for point in share])
            if not any(point.id in fresh for point in share) and not is_over():
                fresh = {share[0].id: MarkerResult(is_fatal=True)}  # One bad entry point must not block the rest.
            self.units.save(_TASK, maker, fresh)
            return fresh

        while (waiting := [point for point in entry_points if point.id not in known]) and time.monotonic() < deadline:
            if is_over():
                break
            jobs = max(1, min(self.search.sandbox.width(), len(waiting) // _FEWEST_FOR_A_JOB))
            for fresh in in_parallel(send, [waiting[first::jobs] for first in range(jobs)], width=jobs):
                known |= fresh
        return known

    def follow(self, testcase: str, leads: Sequence[Lead]) -> None:
        """Run a reviewing model's testcase again, and store which of these leads' lines it runs."""
        spec = {"id": digest(testcase), "testcases": [testcase], "sinks": sinks_of(leads)}
        self.units.save(_HUNTED, self._maker(), self.search.send([spec]))

    def run_by_hunts(self, leads: Sequence[Lead]) -> list[Lead]:
        """Return the leads whose lines a model's testcase has run, in this or an earlier audit of the same code."""
        followed = [MarkerResult.stored(fields) for fields in self.units.results(_HUNTED, self._maker()).values()]
        return [lead for lead in leads if any(result.has_run(lead.file, lead.line) for result in followed)]

    def _maker(self) -> str:
        return digest(self.search.executor.stage.folder.name, *self.search.launcher.files.values())
