"""All that a report says of one finding, lead or rejected crash, in no format yet."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.findings.leads import Lead, Standing
from ousast.findings.results import Item, Results
from ousast.findings.write_up import UNVERIFIED, first_lines, shown_input, surroundings
from ousast.runners.crash import DRIVERS
from ousast.source import access
from ousast.source.caps import clip

_WIDTH = 1000
_SHOWN_FRAMES = 12
_LONGEST_LOG = 20_000
_MEANINGS: dict[str, str] = {
    FindingStatus.CONFIRMED: "Reproduced by running the code.",
    FindingStatus.UNVERIFIED: UNVERIFIED,
    Standing.REVIEWED: "A judgment from reading the code. Nothing was run to show it.",
}


class Evidence(NamedTuple):
    """From a crash's folder."""

    script: str
    """That reproduces it, relative to the target's folder."""
    size: int
    input: str
    log: str


class FindingView(NamedTuple):
    """Its text has no control characters, but is not escaped for any format."""

    item: Item
    what: str
    place: str
    status: str
    meaning: str
    is_new: bool
    facts: list[tuple[str, str]]
    source: list[str]
    stack: list[str]
    evidence: Evidence | None

    def quotes(self) -> Iterator[tuple[str, str]]:
        """The texts of several lines that it has, each with a title."""
        quotes = {"Where": "\n".join(self.source), "Stack": "\n".join(self.stack)}
        if self.evidence:
            quotes[f"Input ({self.evidence.size} bytes)"] = self.evidence.input
            quotes["What the run reported"] = self.evidence.log
        return ((title, text) for title, text in quotes.items() if text)


class FindingViews:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._new = set(results.changes.new)
        self._lines = cache(partial(access.own_lines, results.target.source))

    def of(self, item: Item) -> FindingView:
        status = self._results.status(item)
        facts = [*(self._of_crash(item) if isinstance(item, FiledCrash) else self._of_lead(item))]
        if decision := self._results.decisions.get(item.id):
            facts.append(("Accepted" if decision.accepted else "Dismissed", decision.why or "No reason was given."))
        return FindingView(
            item=item,
            what=clip(
                f"{item.kind} {item.access or ''}".strip() if isinstance(item, FiledCrash) else item.kind, _WIDTH
            ),
            place=clip(item.place, _WIDTH),
            status=status,
            meaning=_MEANINGS.get(status, ""),
            is_new=item.id in self._new,
            facts=[(label, clip(" ".join(text.split()), _WIDTH)) for label, text in facts if text],
            source=self._source(item),
            stack=[clip(name, _WIDTH) for name in item.frames[:_SHOWN_FRAMES]] if isinstance(item, FiledCrash) else [],
            evidence=self._evidence(item) if isinstance(item, FiledCrash) else None,
        )

    def _of_crash(self, entry: FiledCrash) -> Iterator[tuple[str, str | None]]:
        yield "Rejected", entry.reason
        yield "Note", entry.caveat
        yield "Found by", f"{entry.found_by}, through {entry.harness}"
        yield "A model's check of the driver", entry.review and f"{entry.review}: {entry.review_why}"

    def _of_lead(self, lead: Lead) -> Iterator[tuple[str, str | None]]:
        yield "Found by", lead.found_by
        yield "Votes", lead.votes
        # These may quote the file, so they are shown only if the file may be.
        if self._lines(lead.file):
            yield "Lead", lead.evidence
            yield "Why", lead.why
        for file, line, quote in lead.citations:
            yield "Cites", f"{file}:{line}  {quote if self._lines(file) else ''}"

    def _source(self, item: Item) -> list[str]:
        if not (item.file and item.line) or self._results.status(item) == FindingStatus.FIXED:
            return []
        if isinstance(item, FiledCrash) and item.file.startswith(DRIVERS) and not self._lines(item.file):
            return surroundings(access.own_lines(self._results.crashes.folder(item), item.file), item.line)
        return surroundings(self._lines(item.file), item.line)

    def _evidence(self, entry: FiledCrash) -> Evidence | None:
        folder = self._results.crashes.folder(entry)
        try:
            data, log = (folder / "input").read_bytes(), (folder / "sanitizer.txt").read_bytes()
        except OSError:  # An audit that is under way may be filing it anew.
            return None
        stacks = log[:_LONGEST_LOG].partition(b"\nShadow bytes around")[0]
        shown_log = "" if access.holds_private_key(log) else first_lines(stacks.decode(errors="replace"))
        script = f"{folder.relative_to(self._results.target.folder)}/reproduce.sh"
        return Evidence(script, len(data), shown_input(entry, data), shown_log)
