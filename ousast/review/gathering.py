"""Lists today's leads, and matches them to the stored ones, since votes and decisions follow a lead's id."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ousast.review.tree import Tree
from ousast.source.facts import Function, bare_name
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.source.leads.sarif import read_sarif, surroundings
from ousast.source.leads.search import find_leads
from ousast.source.polyglot.files import in_foreign_folder
from ousast.source.polyglot.model import MODULE_CODE
from ousast.storage import digest


class Gathered(NamedTuple):
    leads: list[Lead]
    """The current leads, the most promising first. A lead whose code is unchanged keeps its earlier review."""
    gone: list[Lead]
    """The earlier findings that are no longer leads. They are marked as fixed, unless their file could not be read."""
    notes: list[str]


def gather(tree: Tree, sarif: Sequence[Path], earlier: Sequence[Lead], decided: Container[str] = ()) -> Gathered:
    """Return today's leads. `earlier` has the stored leads, and `decided` the ids that the user has decided on."""
    found, notes = find_leads(tree.target, tree.index), []
    for path in sarif:
        imported, remarks = read_sarif(path, tree.target, tree.index)
        found += imported
        notes += remarks
    earlier = _followed(tree, earlier, [lead.definition for lead in found])
    today = {lead.id: lead for lead in _with_ids(tree, _merged(tree, found), earlier)}
    gone = []
    for lead in earlier:
        is_finding = lead.status in (LeadStatus.REVIEWED, LeadStatus.FIXED)
        if lead.id in today or not (is_finding or lead.is_from_scanner or lead.id in decided):
            continue
        # An audit without --sarif, or a change to ousast's rules, must not make code look mended.
        function = _unchanged(tree, lead)
        if lead.is_from_scanner and lead.status is not LeadStatus.FIXED and not (function or sarif):
            function = next(iter(_namesakes(tree, lead)), None)
        if function:
            today[lead.id] = _carried_over(tree, lead, function)
        elif is_finding:
            gone.append(lead if _is_unreadable(tree, lead.file) else lead._replace(status=LeadStatus.FIXED))
    before = {lead.id: lead for lead in earlier}
    ranked = sorted(today.values(), key=lambda lead: (-lead.score, lead.id))
    return Gathered([_with_past(tree, lead, before.get(lead.id)) for lead in ranked], gone, notes)


def _followed(tree: Tree, earlier: Sequence[Lead], suspects: Sequence[Function]) -> list[Lead]:
    """Return the earlier leads, with the name and place updated for each whose function was renamed or moved."""
    taken = {(lead.file, lead.function, lead.kind) for lead in earlier}
    claimed: set[tuple[str, int, str]] = set()
    followed = []
    for lead in earlier:
        if lead.function != MODULE_CODE and not _namesakes(tree, lead):
            beside = (
                Function(place.name, place.file, place.first_line, place.last_line, False)
                for place in tree.index.places_in(lead.file)
                if place.kind == "function"
            )
            for new in (*beside, *suspects):
                is_taken = (new.file, new.name, lead.kind) in taken or (new.file, new.first_line, lead.kind) in claimed
                if not is_taken and _is_renamed(lead, new.name, tree.code(new)):
                    claimed.add((new.file, new.first_line, lead.kind))
                    code = digest(tree.code(new))[:16]
                    lead = lead._replace(function=new.name, file=new.file, line=new.first_line + lead.offset, code=code)
                    break
        followed.append(lead)
    return followed


def _is_renamed(lead: Lead, name: str, code: str) -> bool:
    """Return whether the function with this name and code is the lead's function, with only its name changed."""
    word, former = re.compile(rf"(?<!\w){re.escape(bare_name(name))}(?!\w)"), bare_name(lead.function)
    # The same word may also name a route or a method, so the former name is also tried at each place alone.
    singly = (code[: match.start()] + former + code[match.end() :] for match in word.finditer(code))
    return any(digest(version).startswith(lead.code) for version in chain([word.sub(lambda _: former, code)], singly))


def _merged(tree: Tree, found: Sequence[Lead]) -> list[Lead]:
    """Return one lead for each function and kind of weakness, in source order.

    If two different sources, such as ousast and a scanner, report the same lead, their scores are added.
    """
    merged: dict[tuple[Function, str], Lead] = {}
    for lead in sorted(found, key=lambda lead: -lead.score):
        best = merged.setdefault((lead.definition, lead.kind), lead)
        if best.origin != lead.origin and lead.origin not in best.evidence:
            evidence = f"{best.evidence}; {lead.origin}: {lead.evidence}"
            merged[lead.definition, lead.kind] = best._replace(evidence=evidence, score=best.score + lead.score)
    in_order = sorted(merged.values(), key=lambda lead: (lead.file, lead.line))
    return [tree.located(lead, lead.definition) for lead in in_order]


def _with_ids(tree: Tree, today: Sequence[Lead], earlier: Sequence[Lead]) -> list[Lead]:
    """Give each lead the id of the matching lead of an earlier audit, or else a new id.

    Leads are matched by identical code before position, since overloads share a name and one may be added or removed
    above another.
    """
    # Each step says what two leads must have in common, and which of the earlier leads may take part.
    steps: list[tuple[Callable[[Lead], object], Callable[[Lead], bool]]] = [
        (lambda lead: (lead.file, lead.code, lead.line), lambda lead: True),
        (lambda lead: (lead.file, lead.code), lambda lead: True),
        (lambda lead: lead.code, lambda lead: not os.path.lexists(tree.target.source / lead.file)),
        (lambda lead: lead.file, lambda lead: not _unchanged(tree, lead)),
    ]
    ids: dict[int, str] = {}
    for key, qualifies in steps:
        taken, free = set(ids.values()), defaultdict(list)
        for lead in sorted(earlier, key=lambda lead: lead.line):
            if lead.id not in taken and qualifies(lead):
                free[lead.function, lead.kind, key(lead)].append(lead.id)
        for number, lead in enumerate(today):
            if number not in ids and (fitting := free[lead.function, lead.kind, key(lead)]):
                ids[number] = fitting.pop(0)
    taken = {lead.id for lead in earlier}
    for number, lead in enumerate(today):
        if number not in ids:
            names = (digest(lead.file, lead.function, lead.kind, str(rank))[:12] for rank in count(1))
            ids[number] = next(name for name in names if name not in taken)
            taken.add(ids[number])
    return [lead._replace(id=ids[number]) for number, lead in enumerate(today)]


def _namesakes(tree: Tree, lead: Lead) -> list[Function]:
    """Return the functions in the lead's file that have its function's name, the nearest first."""
    definitions = tree.index.definitions(lead.function)
    own = [function for function in definitions if (function.file, function.name) == (lead.file, lead.function)]
    if lead.function == MODULE_CODE and lead.is_from_scanner and (length := len(tree.lines(lead.file))):
        line = min(lead.line, length)
        around = [function for function in own if function.first_line <= line <= function.last_line]
        return around or [surroundings(lead.file, line, length)]
    return sorted(own, key=lambda function: abs(function.first_line + lead.offset - lead.line))


def _unchanged(tree: Tree, lead: Lead) -> Function | None:
    """Return the lead's function in today's source, if its text is the same as it was."""
    same = (function for function in _namesakes(tree, lead) if digest(tree.code(function)).startswith(lead.code))
    return next(same, None)


def _carried_over(tree: Tree, lead: Lead, function: Function) -> Lead:
    """Return an earlier lead, moved to `function` and marked unreviewed. It is for leads that were not found again."""
    line = min(function.first_line + lead.offset, function.last_line)
    moved = lead._replace(**Lead._field_defaults, line=line, offset=line - function.first_line)
    return tree.located(moved, function)


def _is_unreadable(tree: Tree, path: str) -> bool:
    """Return whether the file still exists, but was skipped or only partly parsed."""
    is_partial = any(file.path == path and (file.refusal or file.cut_short) for file in tree.index.files())
    is_hidden = not tree.lines(path) or in_foreign_folder(tree.target.source, path)
    return os.path.lexists(tree.target.source / path) and (is_partial or is_hidden)


def _with_past(tree: Tree, lead: Lead, past: Lead | None) -> Lead:
    """Return the lead with the result of its earlier review, if its function is unchanged.

    If a function that it calls has changed, the result is kept only if the review found a bug.
    """
    if past is None or past.code != lead.code or past.status is LeadStatus.PROVEN:
        return lead
    status = LeadStatus.REVIEWED if past.status is LeadStatus.FIXED else past.status
    if past.basis != lead.basis and status is not LeadStatus.REVIEWED:
        return lead
    citations = tuple(tree.relocate(past.citations, lead.file))
    return lead._replace(
        status=status, why=past.why, citations=citations, votes=past.votes, found_by=past.found_by, run=past.run
    )
