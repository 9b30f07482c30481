"""Today's candidates as cases, each with what an earlier review of the same code came to."""

import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.findings.leads import Lead, Standing
from ousast.review.case import Case, Tree
from ousast.review.citations import relocate
from ousast.review.identity import identified, is_renamed
from ousast.source.facts import Function
from ousast.source.leads import FAMILIES, Candidate, candidates, read_sarif
from ousast.source.leads.candidate import Profile
from ousast.source.leads.sarif import surroundings
from ousast.source.polyglot.files import in_foreign_folder
from ousast.source.polyglot.model import MODULE_CODE
from ousast.storage import digest


def _kind(family: Profile) -> str:
    return family.title.lower().replace(" ", "-")


_QUESTIONS = {_kind(family): family.question for family in FAMILIES.values()}


class Gathered(NamedTuple):
    cases: list[Case]
    """The best first."""
    gone: list[Lead]
    """Earlier findings with no case: fixed, or as they were if their file cannot be examined."""
    notes: list[str]


def gather(tree: Tree, sarif: Sequence[Path], earlier: Sequence[Lead], decided: Container[str] = ()) -> Gathered:
    found, notes = candidates(tree.target, tree.index), []
    for path in sarif:
        imported, remarks = read_sarif(path, tree.target, tree.index)
        found += imported
        notes += remarks
    earlier = _followed(tree, earlier, [candidate.function for candidate in found])
    before = {lead.id: lead for lead in earlier}
    cases = {case.lead.id: case for case in _cases(tree, found, earlier)}
    gone = []
    for lead in earlier:
        is_finding, is_imported = lead.standing in (Standing.REVIEWED, Standing.FIXED), lead.origin.startswith("sarif")
        if lead.id in cases or not (is_finding or is_imported or lead.id in decided):
            continue
        # A night without --sarif, or a change to our rules, must not make code look mended.
        function = _unchanged(tree, lead)
        if is_imported and lead.standing is not Standing.FIXED and not (function or sarif):
            function = next(iter(_namesakes(tree, lead)), None)
        if function:
            cases[lead.id] = _carried_over(tree, lead, function)
        elif is_finding:
            gone.append(lead if _is_out_of_sight(tree, lead.file) else lead._replace(standing=Standing.FIXED))
    ranked = sorted(cases.values(), key=lambda case: (-case.lead.score, case.lead.id))
    known = [case._replace(lead=_with_past(tree, case.lead, before.get(case.lead.id))) for case in ranked]
    return Gathered(known, gone, notes)


def _followed(tree: Tree, earlier: Sequence[Lead], suspects: Sequence[Function]) -> list[Lead]:
    """The earlier leads, each in the place to which its function was renamed or moved."""
    taken = {(lead.file, lead.function, lead.kind) for lead in earlier}
    claimed: set[tuple[str, int, str]] = set()
    followed = []
    for lead in earlier:
        if lead.function != MODULE_CODE and not _namesakes(tree, lead):
            places = (one for one in tree.index.places_in(lead.file) if one.kind == "function")
            beside = (Function(one.name, one.file, one.first_line, one.last_line, False) for one in places)
            free = (one for one in (*beside, *suspects) if (one.file, one.name, lead.kind) not in taken)
            free = (one for one in free if (one.file, one.first_line, lead.kind) not in claimed)
            if new := next((one for one in free if is_renamed(lead, one.name, tree.code(one))), None):
                claimed.add((new.file, new.first_line, lead.kind))
                code = digest(tree.code(new))[:16]
                lead = lead._replace(function=new.name, file=new.file, line=new.first_line + lead.offset, code=code)
        followed.append(lead)
    return followed


def _cases(tree: Tree, found: Sequence[Candidate], earlier: Sequence[Lead]) -> list[Case]:
    """One for each function and family. Where two sources agree, their scores add up."""
    merged: dict[object, Candidate] = {}
    for candidate in sorted(found, key=lambda one: -one.score):
        best = merged.setdefault((candidate.function, candidate.family), candidate)
        if best.origin != candidate.origin and candidate.origin not in best.evidence:
            evidence = f"{best.evidence}; {candidate.origin}: {candidate.evidence}"
            merged[best.function, best.family] = best._replace(evidence=evidence, score=best.score + candidate.score)
    cases = [_case(tree, one) for one in sorted(merged.values(), key=lambda one: (one.function.file, one.line))]
    leads = identified(
        [case.lead for case in cases],
        earlier,
        has_moved=lambda lead: not os.path.lexists(tree.target.source / lead.file),
        was_edited=lambda lead: not _unchanged(tree, lead),
    )
    return [case._replace(lead=lead) for case, lead in zip(cases, leads, strict=True)]


def _case(tree: Tree, candidate: Candidate) -> Case:
    function, family = candidate.function, FAMILIES[candidate.family]
    lead = Lead(
        id="",
        kind=_kind(family),
        cwe=f"CWE-{family.cwe}",
        severity=family.severity,
        function=function.name,
        file=function.file,
        line=candidate.line,
        offset=candidate.line - function.first_line,
        evidence=candidate.evidence,
        origin=candidate.origin,
        score=candidate.score,
        code=digest(tree.code(function))[:16],
        basis=tree.basis(function),
    )
    return Case(lead, function, family.question)


def _namesakes(tree: Tree, lead: Lead) -> list[Function]:
    """The nearest first."""
    own = [one for one in tree.index.definitions(lead.function) if (one.file, one.name) == (lead.file, lead.function)]
    if lead.function == MODULE_CODE and lead.origin.startswith("sarif") and (length := len(tree.lines(lead.file))):
        line = min(lead.line, length)
        return [one for one in own if one.first_line <= line <= one.last_line] or [
            surroundings(lead.file, line, length)
        ]
    return sorted(own, key=lambda one: abs(one.first_line + lead.offset - lead.line))


def _unchanged(tree: Tree, lead: Lead) -> Function | None:
    return next((one for one in _namesakes(tree, lead) if digest(tree.code(one)).startswith(lead.code)), None)


def _carried_over(tree: Tree, lead: Lead, function: Function) -> Case:
    line, code = min(function.first_line + lead.offset, function.last_line), digest(tree.code(function))[:16]
    moved = lead._replace(line=line, offset=line - function.first_line, code=code, basis=tree.basis(function))
    return Case(_unreviewed(moved), function, _QUESTIONS[lead.kind])


def _is_out_of_sight(tree: Tree, path: str) -> bool:
    """The file is still there, and was not read in full."""
    is_partial = any(file.path == path and (file.refusal or file.cut_short) for file in tree.index.files())
    is_hidden = not tree.lines(path) or in_foreign_folder(tree.target.source, path)
    return os.path.lexists(tree.target.source / path) and (is_partial or is_hidden)


def _unreviewed(lead: Lead) -> Lead:
    return lead._replace(**Lead._field_defaults)


def _with_past(tree: Tree, lead: Lead, past: Lead | None) -> Lead:
    """A change in a callee voids a clean bill at once. A finding stands until it is reviewed again."""
    if past is None or past.code != lead.code or past.standing is Standing.PROVEN:
        return lead
    standing = Standing.REVIEWED if past.standing is Standing.FIXED else past.standing
    if past.basis != lead.basis and standing is not Standing.REVIEWED:
        return lead
    citations = tuple(relocate(past.citations, tree.lines, lead.file))
    return lead._replace(
        standing=standing, why=past.why, citations=citations, votes=past.votes, found_by=past.found_by, run=past.run
    )
