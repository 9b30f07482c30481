"""Lines that match a pattern, grouped by file and function, within the caps."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

from ousast.errors import UsageError
from ousast.source import access, ripgrep
from ousast.source.caps import SEARCH, Page, clip, show
from ousast.source.index import Index
from ousast.workspace import Target

_LONGEST_PATTERN = 2_000
_BEFORE_MATCH = 40
_ONLY_IN_A_REGEX = r"\\|\.[*+?]|\(\?|\[\^|\w-\w\]|(?<!\|)\|(?!\|)|^\^|\$$"


def search(target: Target, pattern: str, path: str | None = None) -> str:
    """`pattern` is a regular expression. `path` is a file or folder to stay within."""
    if not 0 < len(pattern) <= _LONGEST_PATTERN or re.search(r"[\0\n]", pattern):
        raise UsageError(f"Give a pattern of one line and at most {_LONGEST_PATTERN} characters.")
    place = target.source / access.locate(target.source, path or ".")
    if not place.is_dir():
        access.load(target.source, os.path.relpath(place, target.source))
    try:
        return _search(target, pattern, str(place), fixed=False)
    except ripgrep.BadPattern:
        if re.search(_ONLY_IN_A_REGEX, pattern):
            raise
        return _search(target, pattern, str(place), fixed=True)


def _search(target: Target, pattern: str, place: str, *, fixed: bool) -> str:
    page = Page(SEARCH)
    with closing(ripgrep.hits(pattern, place, fixed=fixed)) as hits, closing(Index(target)) as index:
        for where, lines in _grouped(target, index, hits):
            if not page.add(*lines):
                return page.text(f"[cut at {where}; narrow the pattern or give a path]")
    return page.text("" if page.lines else "No matches.")


def _grouped(target: Target, index: Index, hits: Iterator[ripgrep.Hit]) -> Iterator[tuple[str, list[str]]]:
    """Each hit's place and line, after the headings that it is the first to need."""
    for path, hits_in_file in groupby(hits, lambda hit: hit.path):
        file = os.path.relpath(path, target.source)
        try:
            access.load(target.source, file)
        except access.Refused:
            continue  # Even a count of the hits would tell what a secret holds.
        index.refresh_for(file)
        shown_file = clip(file, SEARCH.width)
        headings = [shown_file]
        for function, group in groupby(hits_in_file, lambda hit: index.function_at(file, hit.line)):
            if function:
                headings.append(f" {clip(function.name, SEARCH.width)}:")
            for hit in group:
                indent = "  " if function else " "
                yield f"{shown_file}:{hit.line}", [*headings, f"{indent}{hit.line} {_window(hit)}"]
                headings = []


def _window(hit: ripgrep.Hit) -> str:
    """The line, or the part of a long one that holds the match."""
    text = hit.text.lstrip()
    if len(text) <= SEARCH.width or hit.column < SEARCH.width - _BEFORE_MATCH:
        return show(text, SEARCH.width)
    return "…" + show(hit.text[hit.column - _BEFORE_MATCH :].lstrip(), SEARCH.width - 1)
