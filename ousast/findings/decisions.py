"""The user's decisions to accept or dismiss findings. A decision lapses when the code that it is about changes.

The commands `accept` and `dismiss` store decisions in the target's database. Dismissals may also be written in a
settings file, so that they can be committed with the code.
"""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.findings.crashes import Crashes
from ousast.findings.finding import Finding
from ousast.findings.leads import Leads
from ousast.settings.dismissals import Dismissal, dismissals_in
from ousast.settings.target import settings_tables
from ousast.source import access, tree
from ousast.source.diffs.catalog import Catalog, Snippet
from ousast.source.facts import Function, bare_name
from ousast.source.index import Index
from ousast.source.polyglot.model import MODULE_CODE
from ousast.storage import Database, digest
from ousast.workspace import Target


class Decision(NamedTuple):
    id: str
    """The id of the finding or lead."""
    accepted: bool
    why: str
    kind: str
    cwe: str
    file: str
    function: str | None
    code: str = ""
    """The function's text when the decision was made, or the line's text if the line is in no function."""
    offset: int = 0
    """The number of lines from the start of `code` to the finding's line."""
    lapsed: bool = False
    callees: str = ""
    """The names of the tree's functions that `code` calls, separated by spaces.

    They are kept so that the decision stays in force if one of them is only renamed.
    """

    @classmethod
    def about(cls, finding: Finding, accepted: bool, why: str) -> "Decision":
        return cls(finding.id, accepted, why, finding.kind, finding.cwe, finding.file, finding.function)


def code_of(lines: list[str], function: Function) -> str:
    return "\n".join(line.rstrip() for line in lines[function.first_line - 1 : function.last_line])


def own_code(lines: list[str], function: Function, index: Index) -> str:
    """Return a function's text. For a file's top-level code, return the file without the functions that it defines."""
    if function.name != MODULE_CODE:
        return code_of(lines, function)
    others = (place for place in index.places_in(function.file) if place.name != MODULE_CODE)
    inner = {at for place in others if place.kind == "function" for at in range(place.first_line, place.last_line + 1)}
    return "\n".join(line.rstrip() for at, line in enumerate(lines, 1) if at not in inner and line.strip())


class Decisions:
    def __init__(self, target: Target, board: Database) -> None:
        self._target = target
        self._board = board

    def all(self) -> list[Decision]:
        """Return the decisions in the database, including those that have lapsed because their code changed."""
        rows = map(Decision._make, self._board.rows("SELECT * FROM decisions ORDER BY rowid"))
        return [
            row._replace(file=os.fsdecode(row.file), accepted=bool(row.accepted), lapsed=bool(row.lapsed))
            for row in rows
        ]

    def in_force(self) -> dict[str, Decision]:
        """Return the decisions that have not lapsed, by id. One in a settings file overrides one in the database."""
        decisions = [*self.all(), *committed_decisions(self._target, self._board).values()]
        return {decision.id: decision for decision in decisions if not decision.lapsed}

    def make(self, decision: Decision, line: int) -> None:
        """Store the decision, together with the code that is at this line now."""
        with closing(Index(self._target)) as index:
            index.refresh_for(decision.file)
            function = index.function_at(decision.file, line)
            place = function or Function("", decision.file, line, line, False)
            code = own_code(access.own_lines(self._target.source, decision.file), place, index)
            callees = " ".join(sorted({bare_name(one.name) for one in index.callees(function)})) if function else ""
        made = decision._replace(function=function and function.name, code=code, offset=line - place.first_line)
        made = made._replace(callees=callees)
        row = (made._asdict() | {"file": os.fsencode(made.file)}).values()
        self._board.rows(f"INSERT OR REPLACE INTO decisions VALUES ({', '.join('?' * len(row))})", *row)

    def check(self) -> None:
        """Mark each decision as lapsed if its code has changed, and as in force again if it has changed back."""
        for decision in self.all():
            holds = decision.code in self._versions_now(decision) or self._is_only_renamed(decision)
            if (lapsed := not holds) != decision.lapsed:
                update = "UPDATE decisions SET lapsed = ? WHERE id = ? AND code = ?"
                self._board.rows(update, lapsed, decision.id, decision.code)

    def _is_only_renamed(self, decision: Decision) -> bool:
        """Return whether the decision's function has only moved, or only it and its callees were renamed."""
        if decision.function in (None, MODULE_CODE):
            return False
        old = Snippet(str(decision.function), "function", decision.file, 1, decision.code)
        known = decision.callees.split()
        if not (new := self._catalog.successor(old, known)):
            return False
        names = self._catalog.renamed(old.tokens, new, known, (old.word, new.word))
        return names is not None and (bool(names) or (new.file, new.name) != (old.file, old.name))

    @cached_property
    def _catalog(self) -> Catalog:
        with closing(Index(self._target)) as index:
            index.refresh()
            return Catalog(index, self._target.source)

    def _versions_now(self, decision: Decision) -> list[str]:
        root = self._target.source
        if decision.function is None:
            return ["", *map(str.rstrip, access.own_lines(root, decision.file))]
        with closing(Index(self._target)) as index:
            index.refresh_for(decision.file)
            namesakes = index.definitions(decision.function)
            has_moved = not os.path.lexists(root / decision.file)
            meant = (one for one in namesakes if has_moved or one.file == decision.file)
            return [own_code(access.own_lines(root, one.file), one, index) for one in meant]


def dismissal_of(finding: Finding, why: str, target: Target) -> Dismissal:
    """Return the entry for a settings file that dismisses this finding."""
    return Dismissal(finding.id, why, finding.kind, finding.file or None, _code_digest(finding, target))


def all_dismissals(target: Target) -> list[Dismissal]:
    return [dismissal for table in settings_tables(target) for dismissal in dismissals_in(table)]


def committed_decisions(target: Target, board: Database) -> dict[str, Decision]:
    """Return the dismissals in the settings files, lapsed ones too, by each finding's id in the target's database."""
    lapsed_first = sorted(_matched_dismissals(target, board), key=lambda decision: not decision.lapsed)
    return {decision.id: decision for decision in lapsed_first}


def _matched_dismissals(target: Target, board: Database) -> Iterator[Decision]:
    try:
        dismissals = all_dismissals(target)
    except UsageError:  # A target.toml that is saved half edited must not end an audit. The commands report it.
        return
    if not dismissals:
        return
    findings = [*map(Finding.of_crash, Crashes(target, board).all()), *map(Finding.of_lead, Leads(board).all())]
    by_id = {finding.id: finding for finding in findings}
    for dismissal in dismissals:
        if finding := by_id.get(dismissal.id):
            has_lapsed = dismissal.code is not None and dismissal.code != _code_digest(finding, target)
            yield Decision.about(finding, False, dismissal.why)._replace(lapsed=has_lapsed)
        elif dismissal.code:
            # A workspace keeps an id through a renaming, so a fresh workspace may give the same bug another id.
            for finding in findings:
                is_alike = (finding.kind, finding.file) == (dismissal.kind, dismissal.file)
                if is_alike and _code_digest(finding, target) == dismissal.code:
                    yield Decision.about(finding, False, dismissal.why)


def _code_digest(finding: Finding, target: Target) -> str | None:
    with suppress(OSError):
        if finding.file and finding.line:
            return _digest_at(target, finding.file, finding.line, tree.stamp(os.stat(target.source / finding.file)))
    return None


@lru_cache(maxsize=4096)
def _digest_at(target: Target, file: str, line: int, _stamp: str) -> str:
    """Return a hash of the line and its function.

    It is cached because every update of an audit's progress line needs it. `_stamp` changes when the file does.
    """
    with closing(Index(target)) as index:
        index.refresh_for(file)
        lines = access.own_lines(target.source, file)
        function = index.function_at(file, line) or Function("", file, line, line, False)
        return digest(own_code(lines, function, index), "".join(lines[line - 1 : line]).strip())[:12]
