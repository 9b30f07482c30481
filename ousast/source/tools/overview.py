"""Summaries of the index: a function's callers, a file's outline, and the listing of `ousast facts`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

from ousast.errors import UsageError
from ousast.source import access, tree
from ousast.source.caps import SEARCH, Page, clip
from ousast.source.facts import Call, Function, split_line
from ousast.source.index import Index
from ousast.source.polyglot.files import language_of
from ousast.workspace import Target

_MORE_CALLERS = "[cut; for the rest, search for the name in one path]"
_MORE_DEFINITIONS = "[cut; the rest is the outline of {}:{}]"


def callers(target: Target, ref: str) -> str:
    """Return as many lines that call a function as fit in one answer. `ref` is its name, or FILE:LINE within it."""
    with closing(Index(target)) as index:
        function = _function(index, ref)
        calls = index.callers(function)
    if not calls:
        return f"Nothing in the tree calls {clip(function.name, SEARCH.width)} by name."
    return Page(SEARCH, _MORE_CALLERS).filled(_call_sites(target, calls), _MORE_CALLERS)


def outline(target: Target, ref: str) -> str:
    """Return a list of a file's definitions, cut to fit in one answer.

    `ref` is FILE, or FILE:LINE to start from that line. It may also be a symbol, to list the file that defines it.
    """
    with closing(Index(target)) as index:
        file, line = _place(target, index, ref)
        access.load_exact(target.source, file)
        index.refresh_for(file)
        places = [place for place in index.places_in(file) if place.first_line >= (line or 1)]
    path = clip(file, SEARCH.width)
    page = Page(SEARCH, _MORE_DEFINITIONS.format(path, 10**9))
    page.add(path if places else f"{path} defines nothing{' from there on' if line else ''}.")
    for name, kind, _, first, last in places:
        span = f"{first}-{last}" if last > first else first
        if not page.add(f" {span} {clip(name, SEARCH.width)}{'()' if kind == 'function' else f' {kind}'}"):
            return page.text(_MORE_DEFINITIONS.format(path, first))
    return page.text()


def _place(target: Target, index: Index, ref: str) -> tuple[str, int | None]:
    name, line = split_line(ref)
    if line or re.search(r"[./]", name):
        with suppress(access.Missing):
            return access.locate(target.source, name), line
    places = [] if line else index.places(name)
    return places[0].file if places else access.locate(target.source, name), line


def _function(index: Index, ref: str) -> Function:
    index.refresh()
    for function in index.functions_meant(ref):
        return function
    raise UsageError(f"`{clip(ref, SEARCH.width)}` is no function. Give its name, or FILE:LINE within it.")


def _call_sites(target: Target, calls: list[Call]) -> Iterator[list[str]]:
    for file, in_file in groupby(calls, lambda call: call.caller.file):
        source, headings = access.lines(target.source, file), [clip(file, SEARCH.width)]
        for caller, own in groupby(in_file, lambda call: call.caller):
            headings.append(f" {clip(caller.name, SEARCH.width)}:")
            for line in dict.fromkeys(call.line for call in own):
                yield [*headings, f"  {line} {clip(''.join(source[line - 1 : line]).strip(), SEARCH.width)}"]
                headings = []


def listing(root: Path, index: Index) -> dict[str, object]:
    """Return the indexed files, functions and calls as plain data. The same tree always gives the same result."""
    with index.c.unchanging():
        files, functions, sinks = index.files(), index.functions(), index.c.sinks()
        calls: dict[Function, list[dict[str, object]]] = defaultdict(list)
        for call in index.all_calls():
            calls[call.caller].append({"callee": call.callee, "line": call.line})
    not_parsed = {file.path: file.refusal for file in files if file.refusal}
    indexed = {file.path for file in files}
    for path, entry in tree.walk(root, passed_over=not_parsed):
        if entry.is_symlink():
            not_parsed[path] = "is a symbolic link"
        elif path not in indexed:
            not_parsed[path] = "is installed or built" if language_of(path) else "is in no known language"
    return {
        "files": [
            {"path": file.path, "test": file.test, "vendored": file.vendored, "cut_short": file.cut_short}
            for file in files
            if not file.refusal
        ],
        "not_parsed": [{"path": path, "reason": reason} for path, reason in sorted(not_parsed.items())],
        "functions": [
            function._asdict()
            | {"calls": calls[function], "sinks": [sink._asdict() for sink in sinks.get(function, [])]}
            for function in functions
        ],
    }
