"""Collects what every format says about one finding, and shows it as plain text."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.findings.write_up import EXIT_STATUSES, SHOWN_FRAMES, UNVERIFIED, first_lines, shown_input, surroundings
from ousast.runners.crash import DRIVERS
from ousast.source import access
from ousast.source.caps import clip
from ousast.source.leads.lead import LeadStatus
from ousast.source.privacy import secrets
from ousast.workspace import Target

_WIDTH = 1000
_LONGEST_LOG = 20_000
_MEANINGS: dict[str, str] = {
    FindingStatus.CONFIRMED: "Reproduced by running the code.",
    FindingStatus.UNVERIFIED: UNVERIFIED,
    LeadStatus.REVIEWED: "A judgment from reading the code. Nothing was run to show it.",
}


class BundleView(NamedTuple):
    """The parts of a crash's folder that reports show."""

    script: str
    """The path of reproduce.sh, relative to the target's folder."""
    size: int
    input: str
    log: str


class FindingView(NamedTuple):
    """A finding with the source, input and log that reports show.

    Its text is safe to print on a terminal, but is not escaped for HTML or Markdown.
    """

    finding: Finding
    what: str
    place: str
    meaning: str
    """A sentence that explains the finding's status."""
    is_new: bool
    facts: list[tuple[str, str]]
    source: list[str]
    stack: list[str]
    bundle: BundleView | None

    def quotes(self) -> Iterator[tuple[str, str]]:
        """Yield the title and the text of each block to quote: the source, the stack, the input and the log."""
        quotes = {"Where": "\n".join(self.source), "Stack": "\n".join(self.stack)}
        if self.bundle:
            quotes[f"Input ({self.bundle.size} bytes)"] = self.bundle.input
            quotes["What the run reported"] = self.bundle.log
        return ((title, text) for title, text in quotes.items() if text)


def views(findings: Iterable[Finding], results: Results) -> Iterator[FindingView]:
    target, new = results.target, set(results.changes.new)
    lines = cache(partial(access.own_lines, target.source))
    for finding in findings:
        facts, crash = [*_facts(finding, lines)], finding.crash
        if decision := results.decisions.get(finding.id):
            facts.append(("Accepted" if decision.accepted else "Dismissed", decision.why or "No reason was given."))
        source = []
        if finding.file and finding.line and not finding.is_fixed:
            code = lines(finding.file)
            if not code and crash and finding.file.startswith(DRIVERS):
                code = access.own_lines(crash.folder_in(target), finding.file)
            source = surroundings(code, finding.line)
        yield FindingView(
            finding=finding,
            what=clip(finding.what, _WIDTH),
            place=clip(finding.place, _WIDTH),
            meaning=_MEANINGS.get(finding.status, ""),
            is_new=finding.id in new,
            facts=[(label, clip(" ".join(text.split()), _WIDTH)) for label, text in facts if text],
            source=source,
            stack=[clip(name, _WIDTH) for name in crash.frames[:SHOWN_FRAMES]] if crash else [],
            bundle=_bundle(crash, target) if crash else None,
        )


def detail(finding: Finding, results: Results) -> Iterator[str]:
    (view,) = views([finding], results)
    age = ", new" if view.is_new else ", known" if finding.id in results.changes.known else ""
    yield f"{view.what} in {view.place}"
    yield f"{finding.id}: {finding.status}{age}, severity {finding.severity}, {finding.cwe}. {view.meaning}".rstrip()
    yield from (f"{name}: {text}" for name, text in view.facts)
    for title, text in view.quotes():
        yield f"\n{title}:"
        yield from (f"  {line}" for line in text.split("\n"))
    if view.bundle:
        command = [str(results.target.folder / view.bundle.script), str(results.target.source)]
        yield f"\nReproduce: {shlex.join(command)}\n{EXIT_STATUSES}"


def _facts(finding: Finding, lines: Callable[[str], list[str]]) -> Iterator[tuple[str, str | None]]:
    if crash := finding.crash:
        yield "Rejected", crash.reason
        yield "Note", crash.caveat
        yield "Found by", f"{crash.found_by}, through {crash.harness}"
        yield "A model's check of the driver", crash.review and f"{crash.review}: {crash.review_why}"
    if lead := finding.lead:
        yield "Found by", lead.found_by
        yield "Votes", lead.votes
        # The evidence and the reason may quote the file, so they are shown only if the file may be shown.
        if lines(lead.file):
            yield "Lead", lead.evidence
            yield "Why", lead.why
        for file, line, quote in lead.citations:
            yield "Cites", f"{file}:{line}  {quote if lines(file) else ''}"


def _bundle(crash: FiledCrash, target: Target) -> BundleView | None:
    folder = crash.folder_in(target)
    try:
        data, log = (folder / "input").read_bytes(), (folder / "sanitizer.txt").read_bytes()
    except OSError:  # A running audit may be filing the crash anew.
        return None
    stacks = log[:_LONGEST_LOG].partition(b"\nShadow bytes around")[0]
    shown_log = "" if secrets.holds_private_key(log) else first_lines(stacks.decode(errors="replace"))
    script = f"{folder.relative_to(target.folder)}/reproduce.sh"
    return BundleView(script, len(data), shown_input(crash, data), shown_log)
