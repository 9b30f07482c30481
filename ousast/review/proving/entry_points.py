"""What a scout is sent to try: for each entry point that reaches a lead, the markers of that lead's kind."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote, urlencode

from ousast.review.case import Case, Tree
from ousast.runners.oracles.markers import MARKERS, POLLUTING_JSON
from ousast.runners.registry import language_of_file
from ousast.runners.testcases.language import language_class
from ousast.source.facts import Function
from ousast.source.leads.entries import ways_in
from ousast.source.polyglot.model import ANY_METHOD, Route
from ousast.storage import digest
from ousast.weaknesses import Injection

_ENTRIES_A_LEAD, _MOST_FIELDS, _MOST_REQUESTS = 4, 12, 400
_PLACEHOLDER = re.compile(r"<(?:\w+:)?(\w+)>|\{(\w+)(?::\w+)?\}|:(\w+)\??|(\*)\w*")
_FIELD = re.compile(r"""["'](\w+)["']|\.(\w+)\b(?![(.\[])|[({,]\s*(\w+)(?=\s*[:=,})])""")
_HANDLER = re.compile(r"[^(]*\(req(uest)?, res(ponse)?\b[^)]*\)\s*[{=]")
_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"

Request = tuple[str, ...]
"""A method and a URL, and perhaps a body with its type."""


class EntryPoint(NamedTuple):
    entry: Function
    cases: list[Case]
    orders: dict[str, object]
    """As the scout reads them."""

    @property
    def id(self) -> str:
        return digest(json.dumps(self.orders))

    @property
    def file(self) -> str:
        """The module that the scout must load."""
        return str(self.orders["file"])


def has_oracle(language: str) -> bool:
    return language_class(language).oracle is not None


def language_of(case: Case) -> str | None:
    """Return the runner whose oracle could prove this lead, if there is one."""
    language = language_of_file(case.lead.file)
    return language if language and case.lead.kind in MARKERS and has_oracle(language) else None


def sinks_of(cases: Sequence[Case]) -> list[tuple[str, int]]:
    return sorted({(case.lead.file, case.lead.line) for case in cases})


def objectives(tree: Tree, cases: Sequence[Case]) -> Iterator[EntryPoint]:
    """In the order of their best cases."""
    if not cases:
        return
    reaching = defaultdict(list)
    ways = {}
    # One answer is kept for each language, as each is asked about in turn.
    name, functions = f"entries-{language_of(cases[0])}", [case.function for case in cases]
    for case, own in zip(cases, ways_in(tree.target, tree.index, functions, _ENTRIES_A_LEAD, name), strict=True):
        for way in own:
            reaching[way.entry].append(case)
            ways[way.entry] = way
    for entry, reached in reaching.items():
        kinds = sorted({Injection(case.lead.kind) for case in reached})
        lines = tree.lines(entry.file)[entry.first_line - 1 : entry.last_line]
        text, markers = "\n".join(lines), [marker for kind in kinds for marker in MARKERS[kind]]
        pollutes = Injection.PROTOTYPE in kinds
        orders: dict[str, object] = {"file": entry.file, "name": entry.name.split("::"), "markers": markers}
        orders |= {"text": text, "lines": len(lines), "pollutes": pollutes, "requests": []}
        orders["sinks"] = sinks_of(reached)
        _, file, route = ways[entry]
        if not route and _HANDLER.match(text):
            route = Route(ANY_METHOD, "/", entry.first_line, entry.name, 0, [])
        if route:
            requests = islice(_requests(route, text, markers, pollutes=pollutes), _MOST_REQUESTS)
            orders |= {"file": file, "requests": list(requests)}
        yield EntryPoint(entry, reached, orders)


def _requests(route: Route, handler: str, markers: Sequence[str], *, pollutes: bool) -> Iterator[Request]:
    """A marker in one value of the path, the query, a form or a JSON body, with 1 in all the others."""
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
