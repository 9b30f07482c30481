"""Matches the dismissals of the settings files to the findings and leads of this workspace."""

from collections.abc import Iterator
from contextlib import closing

from ousast.board.crashes import Crashes, Entry
from ousast.board.decisions import Decision, own_code
from ousast.board.leads import Lead, Leads
from ousast.probe.dismissals import Dismissal, dismissals_in
from ousast.probe.recipe import settings_tables
from ousast.source import access
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.storage import Database, digest
from ousast.workspace import Target


def dismissal_of(item: Entry | Lead, why: str, target: Target) -> Dismissal:
    with closing(Index(target)) as index:
        return Dismissal(item.id, why, item.kind, item.file, _code_digest(item, target, index))


def committed_decisions(target: Target, board: Database) -> dict[str, Decision]:
    """The dismissals that stand, and those that have lapsed, by the id that the item has here."""
    standing_last = sorted(_decisions(target, board), key=lambda decision: not decision.lapsed)
    return {decision.id: decision for decision in standing_last}


def _decisions(target: Target, board: Database) -> Iterator[Decision]:
    dismissals = [one for table in settings_tables(target) for one in dismissals_in(table)]
    if not dismissals:
        return
    items: list[Entry | Lead] = [*Crashes(target, board).all(), *Leads(board).all()]
    by_id = {item.id: item for item in items}
    with closing(Index(target)) as index:
        for dismissal in dismissals:
            if item := by_id.get(dismissal.id):
                has_lapsed = dismissal.code not in (None, _code_digest(item, target, index))
                yield _decision(item, dismissal)._replace(lapsed=has_lapsed)
            elif dismissal.code:
                # A workspace keeps an id through a renaming, so a fresh one may know the same bug by another.
                alike = (one for one in items if (one.kind, one.file) == (dismissal.kind, dismissal.file))
                same = (one for one in alike if _code_digest(one, target, index) == dismissal.code)
                yield from (_decision(one, dismissal) for one in same)


def _decision(item: Entry | Lead, dismissal: Dismissal) -> Decision:
    return Decision(item.id, False, dismissal.why, item.kind, item.cwe, item.file or "", item.function)


def _code_digest(item: Entry | Lead, target: Target, index: Index) -> str | None:
    if not (item.file and item.line):
        return None
    index.refresh_for(item.file)
    lines = access.lines(target.source, item.file)
    function = index.function_at(item.file, item.line) or Function("", item.file, item.line, item.line, False)
    return digest(own_code(lines, function, index), "".join(lines[item.line - 1 : item.line]).strip())[:12]
