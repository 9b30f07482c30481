"""Today's candidates as cases, each with what an earlier review of the same code came to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.board.leads import Lead, Standing
from ousast.review.case import Case, Tree
from ousast.review.citations import relocate
from ousast.source.leads import FAMILIES, Candidate, candidates, read_sarif
from ousast.source.leads.candidate import Profile
from ousast.storage import digest


def _kind(family: Profile) -> str:
    return family.title.lower().replace(" ", "-")


_QUESTIONS = {_kind(family): family.question for family in FAMILIES.values()}


class Docket(NamedTuple):
    cases: list[Case]
    """The best first."""
    fixed: list[Lead]
    """Earlier findings whose code is gone."""
    notes: list[str]


def docket(tree: Tree, sarif: Sequence[Path], earlier: Sequence[Lead]) -> Docket:
    found, notes = candidates(tree.target, tree.index), []
    for path in sarif:
        imported, remarks = read_sarif(path, tree.target, tree.index)
        found += imported
        notes += remarks
    before = {lead.id: lead for lead in earlier}
    cases = {case.lead.id: case for case in _cases(tree, found)}
    fixed = []
    for lead in earlier:
        is_finding = lead.standing in (Standing.REVIEWED, Standing.FIXED)
        # A night without --sarif, or a change to our rules, must not make unchanged code look mended.
        if lead.id not in cases and (is_finding or lead.origin.startswith("sarif")):
            if same := next(_unchanged(tree, lead), None):
                cases[lead.id] = same
            elif is_finding:
                fixed.append(lead._replace(standing=Standing.FIXED))
    ranked = sorted(cases.values(), key=lambda case: (-case.lead.score, case.lead.id))
    known = [case._replace(lead=_with_past(tree, case.lead, before.get(case.lead.id))) for case in ranked]
    return Docket(known, fixed, notes)


def _cases(tree: Tree, found: Sequence[Candidate]) -> Iterator[Case]:
    """One for each function and family. Where two sources agree, their scores add up."""
    merged: dict[object, Candidate] = {}
    for candidate in sorted(found, key=lambda one: -one.score):
        best = merged.setdefault((candidate.function, candidate.family), candidate)
        if best.origin != candidate.origin and candidate.origin not in best.evidence:
            evidence = f"{best.evidence}; {candidate.origin}: {candidate.evidence}"
            merged[best.function, best.family] = best._replace(evidence=evidence, score=best.score + candidate.score)
    namesakes = Counter[tuple[str, ...]]()
    for candidate in sorted(merged.values(), key=lambda one: (one.function.file, one.function.first_line)):
        names = candidate.function.file, candidate.function.name, candidate.family
        namesakes[names] += 1
        yield _case(tree, digest(*names, str(namesakes[names]))[:12], candidate)


def _case(tree: Tree, lead_id: str, candidate: Candidate) -> Case:
    function, family = candidate.function, FAMILIES[candidate.family]
    lead = Lead(
        id=lead_id,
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


def _unchanged(tree: Tree, lead: Lead) -> Iterator[Case]:
    for function in tree.index.definitions(lead.function):
        if function.file == lead.file and digest(tree.code(function)).startswith(lead.code):
            moved = lead._replace(line=function.first_line + lead.offset, basis=tree.basis(function))
            yield Case(_unreviewed(moved), function, _QUESTIONS[lead.kind])


def _unreviewed(lead: Lead) -> Lead:
    return lead._replace(**Lead._field_defaults)


def _with_past(tree: Tree, lead: Lead, past: Lead | None) -> Lead:
    """A change in a callee voids a clean bill at once. A finding stands until it is reviewed again."""
    if past is None or past.code != lead.code or past.standing is Standing.PROVEN:
        return lead
    standing = Standing.REVIEWED if past.standing is Standing.FIXED else past.standing
    if past.basis != lead.basis and standing is not Standing.REVIEWED:
        return lead
    citations = tuple(relocate(past.citations, tree.lines))
    return lead._replace(
        standing=standing, why=past.why, citations=citations, votes=past.votes, found_by=past.found_by, run=past.run
    )
