"""Shows the lines that match a pattern, by file and function, up to a size limit. This is the `search` command."""

import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, groupby, islice
from pathlib import Path

from ousast.errors import UsageError
from ousast.source import access, ripgrep
from ousast.source.caps import SEARCH, Page, clip, show
from ousast.source.index import Index
from ousast.source.privacy import secrets
from ousast.source.repository.ignoring import Ignored
from ousast.workspace import Target

_LONGEST_PATTERN = 2_000
_BEFORE_MATCH = 40
_CUT = "[cut; for the rest, narrow the pattern or give a path]"
_ANCHOR = r"(?<![\\[])\^|(?<!\\)\$"
_ONLY_IN_A_REGEX = r"\\|\.[*+?]|\(\?|\[\^|\w-\w\]|(?<!\|)\|(?!\|)|^\^|\$$"


def search(target: Target, pattern: str, path: str | None = None) -> str:
    """Return the lines that match the regular expression `pattern`. `path` limits the search to a file or folder."""
    if not 0 < len(pattern) <= _LONGEST_PATTERN or not pattern.expandtabs().isprintable():
        raise UsageError(f"Give a pattern of one printable line and at most {_LONGEST_PATTERN} characters.")
    within = access.locate(target.source, path or ".")
    place = target.source / within
    if not place.is_dir():
        access.load_exact(target.source, within)
    # Pasted code, such as `parse(` or `table[i]`, is seldom meant as a regular expression.
    may_be_code = any(char in pattern for char in "([{)*+?") and not re.search(_ONLY_IN_A_REGEX, pattern)
    try:
        answer = _search(target, pattern, str(place), fixed=False)
    except ripgrep.BadPattern:
        if not may_be_code:
            raise
        answer = ""
    if not answer and may_be_code:
        answer = _search(target, pattern, str(place), fixed=True)
    return answer or "No matches."


def _search(target: Target, pattern: str, place: str, *, fixed: bool) -> str:
    with closing(_served_hits(target.source, pattern, place, fixed)) as hits, closing(Index(target)) as index:
        first = list(islice(hits, SEARCH.lines))
        index.refresh_for(*{os.path.relpath(hit.path, target.source) for hit in first})
        by_path = groupby(chain(first, hits), lambda hit: hit.path)
        files = ((os.path.relpath(path, target.source), own) for path, own in by_path)
        entries = (lines for file, own in files for lines in _entries(target, index, file, own))
        return Page(SEARCH, _CUT).filled(entries, _CUT)


def _served_hits(root: Path, pattern: str, place: str, fixed: bool) -> Generator[ripgrep.SearchHit, None, None]:
    """Yield the matches that a model may see. The others are not even counted, since a count could reveal a secret."""
    ignored = Ignored(root)
    with closing(ripgrep.hits(pattern, place, fixed=fixed)) as found, ExitStack() as held:
        hits: Iterable[ripgrep.SearchHit] = found
        if not fixed and re.search(_ANCHOR, pattern):
            # In a file with CR line ends, ripgrep misses an anchored match, so such files are searched again below.
            from heapq import merge

            suspects = held.enter_context(closing(ripgrep.files_with_bare_cr(place)))
            hits = merge(found, suspects, key=lambda hit: os.fsencode(hit.path).split(b"/"))
        for path, own in groupby(hits, lambda hit: hit.path):
            file = os.path.relpath(path, root)
            try:
                content = access.load_exact(root, file, ignored)
            except access.Refused:
                continue
            has_bare_cr = b"\r" in content and content.count(b"\r") > content.count(b"\r\n")
            in_file = _hits_in_copy(path, content, pattern, fixed) if has_bare_cr else own
            yield from (hit for hit in in_file if secrets.masked(file, hit.text) == hit.text)


def _hits_in_copy(path: str, content: bytes, pattern: str, fixed: bool) -> list[ripgrep.SearchHit]:
    """Search a temporary copy of the file with LF line ends, so that lines are numbered as a compiler numbers them."""
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile() as copy:
        copy.write(access.with_plain_line_ends(path, content))
        copy.flush()
        with closing(ripgrep.hits(pattern, copy.name, fixed=fixed)) as hits:
            return [hit._replace(path=path) for hit in islice(hits, SEARCH.lines)]


def _entries(target: Target, index: Index, file: str, hits: Iterator[ripgrep.SearchHit]) -> Iterator[list[str]]:
    """Yield each hit's line, preceded by the headings for its file and function if it is the first hit there."""
    index.refresh_for(file)
    headings = [clip(file, SEARCH.width)]
    for function, group in groupby(hits, lambda hit: index.function_at(file, hit.line)):
        if function:
            headings.append(f" {clip(function.name, SEARCH.width)}:")
        indent = "  " if function else " "
        for hit in group:
            yield [*headings, f"{indent}{hit.line} {_window(hit)}"]
            headings = []


def _window(hit: ripgrep.SearchHit) -> str:
    """Return the hit's line, or the part of a long line that holds the match."""
    text = hit.text.lstrip()
    if len(text) <= SEARCH.width or hit.column < SEARCH.width - _BEFORE_MATCH:
        return show(text, SEARCH.width)
    return "…" + show(hit.text[hit.column - _BEFORE_MATCH :].lstrip(), SEARCH.width - 1)
