"""A verdict's evidence is checked against the source: each line must exist, and say what is quoted."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ousast.errors import UsageError
from ousast.findings.leads import Citation
from ousast.source import access
from ousast.source.caps import clip, harmless
from ousast.source.facts import Function

Lines = Callable[[str], list[str]]

_CITATION = re.compile(r"[-*\s`]*(.+?):(\d{1,9})(?:-\d+)?`?[:\s]\s*(.+)")
_MOST = 8
_NEARBY = 2
"""Models miscount lines, and a quote that stands so close is no invention."""
_SHORTEST_QUOTE = 8
_LONGEST_QUOTE = 200


def check(text: str, function: Function, root: Path, lines: Lines) -> tuple[Citation, ...]:
    """Raises UsageError with what the model should mend."""
    citations = tuple(_checked(line, root, lines) for line in text.split("\n")[:_MOST] if line.strip())
    if not any(
        one.file == function.file and function.first_line <= one.line <= function.last_line for one in citations
    ):
        place = f"{harmless(function.file)}:{function.first_line}-{function.last_line}"
        raise UsageError(f"Cite a line of the candidate, {place}.")
    return citations


def relocate(citations: Iterable[Citation], lines: Lines, home: str) -> Iterator[Citation]:
    """To where their text stands now, in `home` if their file is gone. One whose text is gone is left out."""
    for citation in citations:
        file = citation.file if lines(citation.file) else home
        source = lines(file)
        if line := _nearest(citation.quote, source, citation.line, len(source) + citation.line):
            yield citation._replace(file=file, line=line)


def _checked(text: str, root: Path, lines: Lines) -> Citation:
    if not (parts := _CITATION.fullmatch(text.rstrip())):
        raise UsageError(f"`{clip(text, 80)}` is no citation. Write FILE:LINE: and then the code on that line.")
    file, number = access.locate(root, parts[1]), int(parts[2])
    for quote in (parts[3], parts[3].strip("`\"'")):
        if line := _nearest(quote := " ".join(quote.split())[:_LONGEST_QUOTE], lines(file), number, _NEARBY):
            return Citation(file, line, quote)
    found = "".join(lines(file)[number - 1 : number]).strip() if 0 < number <= len(lines(file)) else None
    reads = "does not exist" if found is None else f"reads `{clip(found, _LONGEST_QUOTE)}`"
    raise UsageError(f"{file}:{number} {reads}. Quote the code as it stands.")


def _nearest(quote: str, source: list[str], number: int, reach: int) -> int | None:
    around = (at for step in range(reach + 1) for at in (number - step, number + step) if 0 < at <= len(source))
    return next((at for at in around if _says(" ".join(source[at - 1].split()), quote)), None)


def _says(line: str, quote: str) -> bool:
    """A scrap such as `(` stands on any line."""
    return quote in line if len(quote) >= _SHORTEST_QUOTE else quote == line != ""
