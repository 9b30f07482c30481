"""The source tree as the review reads it, and the check that a model's citations quote that source truly."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, partial

from ousast.errors import UsageError
from ousast.findings.decisions import own_code
from ousast.source import access
from ousast.source.caps import clip
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.lead import Citation, Lead
from ousast.storage import digest
from ousast.text import harmless
from ousast.workspace import Target

_CITATION = re.compile(r"[-*\s`]*(.+?):(\d{1,9})(?:-\d+)?`?[:\s]\s*(.+)")
_MOST_CITATIONS = 8
_NEARBY = 2
"""Models miscount lines, so a quote may be this many lines away from the line that is cited."""
_SHORTEST_QUOTE = 8
_LONGEST_QUOTE = 200


class Tree:
    """A target's index and source. Each file is read only once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.index = Index(target)
        self.lines = cache(partial(access.lines, target.source))
        self._own_lines = cache(partial(access.own_lines, target.source))

    def code(self, function: Function) -> str:
        """Return the function's text for hashing. Secrets in it are not masked, so mask it before a model sees it."""
        return own_code(self._own_lines(function.file), function, self.index)

    def located(self, lead: Lead, function: Function) -> Lead:
        """Return the lead with this function as its definition, and with digests of the function and its callees."""
        basis = digest(*sorted(map(self.code, self.index.callees(function))))[:16]
        return lead._replace(definition=function, code=digest(self.code(function))[:16], basis=basis)

    def citations(self, text: str, function: Function) -> tuple[Citation, ...]:
        """Parse and check the source lines that a model cites, of which one must be in `function`.

        A bad citation raises a UsageError whose message is meant for the model.
        """
        citations = tuple(self._citation(line) for line in text.split("\n")[:_MOST_CITATIONS] if line.strip())
        first, last = function.first_line, function.last_line
        if not any(cited.file == function.file and first <= cited.line <= last for cited in citations):
            raise UsageError(f"Cite a line of the candidate, {harmless(function.file)}:{first}-{last}.")
        return citations

    def relocate(self, citations: Iterable[Citation], home: str) -> Iterator[Citation]:
        """Yield the citations whose quoted code still exists, with their line numbers brought up to date.

        If a cited file is gone, the quote is looked for in the file `home`.
        """
        for citation in citations:
            file = citation.file if self.lines(citation.file) else home
            source = self.lines(file)
            if line := _nearest(citation.quote, source, citation.line, len(source) + citation.line):
                yield citation._replace(file=file, line=line)

    def _citation(self, text: str) -> Citation:
        if not (parts := _CITATION.fullmatch(text.rstrip())):
            raise UsageError(f"`{clip(text, 80)}` is no citation. Write FILE:LINE: and then the code on that line.")
        file, number = access.locate(self.target.source, parts[1]), int(parts[2])
        source = self.lines(file)
        for quote in (parts[3], parts[3].strip("`\"'")):
            if line := _nearest(quote := " ".join(quote.split())[:_LONGEST_QUOTE], source, number, _NEARBY):
                return Citation(file, line, quote)
        found = source[number - 1].strip() if 0 < number <= len(source) else None
        reads = "does not exist" if found is None else f"reads `{clip(found, _LONGEST_QUOTE)}`"
        raise UsageError(f"{file}:{number} {reads}. Quote the code as it stands.")


def _nearest(quote: str, source: list[str], number: int, reach: int) -> int | None:
    around = (at for step in range(reach + 1) for at in (number - step, number + step) if 0 < at <= len(source))
    return next((at for at in around if _says(" ".join(source[at - 1].split()), quote)), None)


def _says(line: str, quote: str) -> bool:
    """Return whether the line holds the quote. A short quote, such as `(`, must be the whole line."""
    return quote in line if len(quote) >= _SHORTEST_QUOTE else quote == line != ""
