"""Shows numbered source lines by symbol, file or range, up to a size limit. This is the `peek` command."""

import io
import os
import re
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING

from ousast.errors import UsageError
from ousast.source import access
from ousast.source.caps import READ, Page, clip, show
from ousast.source.privacy import secrets
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.source.facts import Place
    from ousast.source.index import Index

_LINES_AROUND = 20
_OTHERS_LISTED = 6
_MASKED_BYTES = 8192
"""Only this many bytes of a line are searched for secrets. That is safe, since far fewer are shown."""
_CUT = "[cut; the rest is {}:{}-{}]"
_CLIPPED = "[… ends a long line; search shows the text around a match in it]"


def read(target: Target, ref: str) -> str:
    """Return the lines that `ref` names: SYMBOL, FILE, FILE:FIRST-LAST, or FILE:LINE for the function at that line."""
    ref = ref.strip()
    if not ref:
        raise UsageError("Say what to read: SYMBOL, FILE or FILE:FIRST-LAST.")
    # A column after the line is accepted, so that a place can be pasted from a crash report.
    if lines := re.fullmatch(r"(.+?):(\d{1,12})(?:-(\d{1,12})|:\d+)?", ref):
        file, first = access.locate(target.source, lines[1]), int(lines[2])
        return _range(target, file, first, int(lines[3])) if lines[3] else _around(target, file, first)
    if re.search(r"[./]", ref) and "operator/" not in ref:
        return _file_or_dotted_name(target, ref)
    return _symbol(target, ref)


def excerpt(target: Target, file: str, first: int, last: int) -> str:
    """Return source lines to quote on a work card, or the reason why a model may not see them.

    A refusal is not raised, since one file must not stop an audit.
    """
    try:
        return _range(target, file, first, last)
    except access.Refused as refusal:
        return f"[{refusal}]"


def _open_index(target: Target) -> "closing[Index]":
    from ousast.source.index import Index  # A file or a range is read faster without this import.

    return closing(Index(target))


def _file_or_dotted_name(target: Target, ref: str) -> str:
    try:
        file = access.locate(target.source, ref)
    except access.Missing:
        with _open_index(target) as index:
            if places := index.places(ref.removesuffix("()")) or index.places(ref):
                return _definitions(target, places)
        raise
    return _range(target, file, 1, None)


def _symbol(target: Target, ref: str) -> str:
    name = re.sub(r"^(struct|class|union|enum)\s+|^::|(?<!operator)\(\)$", "", ref)
    with _open_index(target) as index:
        if places := index.places(name):
            return _definitions(target, places)
        if os.path.isfile(target.source / ref):
            return _range(target, access.confine(target.source, ref), 1, None)
        close = ", ".join(_close_names(name, index.names()))
    advice = f"Close names: {clip(close, READ.width)}." if close else "Try a search."
    raise UsageError(f"No definition or file is named `{clip(ref, READ.width)}`. {advice}")


def _close_names(name: str, names: list[str]) -> list[str]:
    from difflib import get_close_matches  # This is loaded only when a name is not found.

    from ousast.source.facts import last_component

    name = last_component(name)
    containing = sorted((known for known in names if name.lower() in known.lower()), key=len)
    return list(dict.fromkeys(get_close_matches(name, names, 3, 0.7) + containing))[:_OTHERS_LISTED]


def _definitions(target: Target, places: list["Place"]) -> str:
    """Show the first definition, then its overloads and #if variants while they fit, and list where the others are."""
    best, content = _first_served(target, places)
    page = _page(best.file)
    listed: list[Place] = []
    shown: list[Place] = []
    footer = ""
    for place in places:
        if any(_overlap(place, earlier) for earlier in shown):
            continue
        if not footer and (place.file, place.name) == (best.file, best.name):
            footer = _fill(page, place.file, content, place.first_line, place.last_line, place.name)
            shown.append(place)
        else:
            listed.append(place)
    others = ", ".join(
        f"{place.file}:{place.first_line}-{place.last_line}" + (f" {place.name}" if place.name != best.name else "")
        for place in listed[:_OTHERS_LISTED]
    )
    more = f" and {len(listed) - _OTHERS_LISTED} more" if len(listed) > _OTHERS_LISTED else ""
    if listed:
        page.add(f"[also {clip(others, 2 * READ.width)}{more}]")
    return page.text(footer)


def _first_served(target: Target, places: list["Place"]) -> tuple["Place", bytes]:
    """Return the first definition in a file that a model may see, with the file's content.

    This skips copies of the code in build folders that git ignores.
    """
    for place in places[:-1]:
        with suppress(access.Refused):
            return place, _content(target, place.file)
    return places[-1], _content(target, places[-1].file)


def _content(target: Target, file: str) -> bytes:
    """Return a file's content with its secrets unmasked. The caller masks only the lines it shows, which is faster."""
    return access.with_plain_line_ends(file, access.load_exact(target.source, file))


def _overlap(one: "Place", other: "Place") -> bool:
    """Return whether two definitions share a line, as a struct does with its typedef."""
    return one.file == other.file and one.first_line <= other.last_line and other.first_line <= one.last_line


def _around(target: Target, file: str, line: int) -> str:
    with _open_index(target) as index:
        index.refresh_for(file)
        function = index.function_at(file, line)
    if function:
        whole = _range(target, file, function.first_line, function.last_line, function.name)
        if f"\n{line} " in whole or not whole.endswith("]"):
            return whole
    name = function.name if function else ""
    return _range(target, file, max(1, line - _LINES_AROUND), line + _LINES_AROUND, name)


def _range(target: Target, file: str, first: int, last: int | None, name: str = "") -> str:
    page = _page(file)
    return page.text(_fill(page, file, _content(target, file), first, last, name))


def _page(file: str) -> Page:
    return Page(READ, clip(file, READ.width) + _CLIPPED)


def _fill(page: Page, file: str, content: bytes, first: int, last: int | None, name: str) -> str:
    """Add a header and the non-empty lines to the page. Return a footer that says how to get what did not fit."""
    total = max(1, content.count(b"\n") + (not content.endswith(b"\n")))
    last = total if last is None else min(last, total)
    if not 1 <= first <= last:
        raise access.Refused(file, f"has lines 1-{total}. Give FIRST-LAST within them")
    path = clip(file, READ.width)
    # Asking for one line is the way to see more of a long one.
    width = READ.width * (3 if first == last else 1)
    header = [f"{path}:{first}-{last} {clip(name, READ.width)}".rstrip()]
    clipped = ""
    for number, raw in enumerate(islice(io.BytesIO(content), first - 1, last), first):
        if not (line := show(secrets.masked(file, raw[:_MASKED_BYTES].rstrip()), width)):
            continue
        if not page.add(*header, f"{number} {line}"):
            return _CUT.format(path, number, last)
        header = []
        if len(line) == width and line.endswith("…"):
            clipped = _CLIPPED
    page.add(*header)
    return clipped
