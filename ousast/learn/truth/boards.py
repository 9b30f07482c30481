"""Examples from a target's board: what was proved by running it, and what the user decided."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

from ousast.board import open_board
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.decisions import Decision, Decisions, code_of
from ousast.learn.examples import Example, Source
from ousast.learn.excerpts import Excerpt
from ousast.learn.families import family_of
from ousast.runners.runner import Origin
from ousast.source import access
from ousast.source.index import Index
from ousast.workspace import Target

_REPORTED_LINE = re.compile(r"(?m)^[> ] +(\d+)  (.*)$")


def from_board(target: Target, earlier: list[Example]) -> list[Example]:
    """A proof keeps the code that it had among the `earlier` examples."""
    kept = {example.origin: example.excerpt for example in earlier if example.source is Source.PROOF}
    with closing(open_board(target)) as board:
        decisions = Decisions(target, board).all()
        dismissed = {decision.id for decision in decisions if not decision.accepted}
        proofs = [proof for proof in _proofs(target, Crashes(target, board), kept) if proof.origin not in dismissed]
    return [*proofs, *(_decided(target, decision) for decision in decisions if decision.code.strip())]


def _decided(target: Target, decision: Decision) -> Example:
    family, excerpt = family_of(decision.kind, decision.cwe), Excerpt.of(decision.code, decision.offset)
    return Example(target.name, family, decision.accepted, Source.DECISION, excerpt, decision.id)


def _proofs(target: Target, crashes: Crashes, kept: Mapping[str, Excerpt]) -> Iterator[Example]:
    for entry in filter(_is_proved, crashes.all()):
        if excerpt := kept.get(entry.id) or _code_when_found(target, entry, _reported_lines(crashes, entry)):
            family = family_of(entry.kind, entry.cwe)
            yield Example(target.name, family, True, Source.PROOF, excerpt, entry.id)


def _is_proved(entry: FiledCrash) -> bool:
    """A crash through an added driver is confirmed only on a model's word that the driver is sound."""
    return (
        entry.status in (FindingStatus.CONFIRMED, FindingStatus.FIXED)
        and not entry.reason
        and entry.origin is not Origin.MODEL
    )


def _reported_lines(crashes: Crashes, entry: FiledCrash) -> dict[int, str]:
    with suppress(OSError):
        report = (crashes.folder(entry) / "report.md").read_text(errors="replace")
        where = report.partition("\n## Where\n")[2].partition("\n## ")[0]
        return {int(number): text for number, text in _REPORTED_LINE.findall(where)}
    return {}


def _code_when_found(target: Target, entry: FiledCrash, reported: Mapping[int, str]) -> Excerpt | None:
    """The whole function if the bug is open and its lines are as reported, and else those lines alone."""
    if not entry.file or entry.line is None or entry.line not in reported:
        return None
    lines, first = access.lines(target.source, entry.file), min(reported)
    then = Excerpt.of("\n".join(reported.values()), entry.line - first)
    now = Excerpt.of("\n".join(lines[first - 1 : max(reported)]), entry.line - first)
    if entry.status is FindingStatus.FIXED or now != then:
        return then
    with closing(Index(target)) as index:
        index.refresh_for(entry.file)
        function = index.function_at(entry.file, entry.line)
    return Excerpt.of(code_of(lines, function), entry.line - function.first_line) if function else then
