"""Matches the dismissals of the settings files to the findings and leads of this workspace."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache

from ousast.errors import UsageError
from ousast.findings.crashes import Crashes, FiledCrash
from ousast.findings.decisions import Decision, own_code
from ousast.findings.leads import Lead, Leads
from ousast.settings.dismissals import Dismissal, dismissals_in
from ousast.settings.target import settings_tables
from ousast.source import access, tree
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.storage import Database, digest
from ousast.workspace import Target


def dismissal_of(item: FiledCrash | Lead, why: str, target: Target) -> Dismissal:
    return Dismissal(item.id, why, item.kind, item.file, _code_digest(item, target))


def all_dismissals(target: Target) -> list[Dismissal]:
    return [one for table in settings_tables(target) for one in dismissals_in(table)]


def committed_decisions(target: Target, board: Database) -> dict[str, Decision]:
    """The dismissals that stand, and those that have lapsed, by the id that the item has here."""
    standing_last = sorted(_decisions(target, board), key=lambda decision: not decision.lapsed)
    return {decision.id: decision for decision in standing_last}


def _decisions(target: Target, board: Database) -> Iterator[Decision]:
    try:
        dismissals = all_dismissals(target)
    except UsageError:  # A target.toml that is saved half edited must not end an audit. The commands report it.
        return
    items: list[FiledCrash | Lead] = [*Crashes(target, board).all(), *Leads(board).all()] if dismissals else []
    by_id = {item.id: item for item in items}
    for dismissal in dismissals:
        if item := by_id.get(dismissal.id):
            has_lapsed = dismissal.code is not None and dismissal.code != _code_digest(item, target)
            yield _decision(item, dismissal)._replace(lapsed=has_lapsed)
        elif dismissal.code:
            # A workspace keeps an id through a renaming, so a fresh one may know the same bug by another.
            alike = (one for one in items if (one.kind, one.file) == (dismissal.kind, dismissal.file))
            yield from (_decision(one, dismissal) for one in alike if _code_digest(one, target) == dismissal.code)


def _decision(item: FiledCrash | Lead, dismissal: Dismissal) -> Decision:
    return Decision(item.id, False, dismissal.why, item.kind, item.cwe, item.file or "", item.function)


def _code_digest(item: FiledCrash | Lead, target: Target) -> str | None:
    with suppress(OSError):
        if item.file and item.line:
            return _digest_at(target, item.file, item.line, tree.stamp(os.stat(target.source / item.file)))
    return None


@lru_cache(maxsize=4096)
def _digest_at(target: Target, file: str, line: int, _stamp: str) -> str:
    """It is remembered until the file changes, since an audit asks each time that it shows its progress."""
    with closing(Index(target)) as index:
        index.refresh_for(file)
        lines = access.own_lines(target.source, file)
        function = index.function_at(file, line) or Function("", file, line, line, False)
        return digest(own_code(lines, function, index), "".join(lines[line - 1 : line]).strip())[:12]
