"""What the user has said of findings and leads. A decision stands until the code that it is about changes."""

import os
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from ousast.source import access
from ousast.source.catalog import Catalog, Piece
from ousast.source.facts import Function, bare_name
from ousast.source.index import Index
from ousast.source.polyglot.model import MODULE_CODE
from ousast.storage import Database
from ousast.workspace import Target


class Decision(NamedTuple):
    id: str
    """Of the finding or lead."""
    accepted: bool
    why: str
    kind: str
    cwe: str
    file: str
    function: str | None
    code: str = ""
    """The function as it was then, or the one line if it lies in none."""
    offset: int = 0
    """Of the line in question, from the first line of `code`."""
    lapsed: bool = False
    callees: str = ""
    """The names of the tree's functions that `code` called, between spaces. They may be renamed."""


def code_of(lines: list[str], function: Function) -> str:
    return "\n".join(line.rstrip() for line in lines[function.first_line - 1 : function.last_line])


def own_code(lines: list[str], function: Function, index: Index) -> str:
    """The code at the top level of a file counts as a function too, without the functions that it defines."""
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
        """The lapsed ones too, since they are still true of the code that they hold."""
        rows = map(Decision._make, self._board.rows("SELECT * FROM decisions ORDER BY rowid"))
        return [
            row._replace(file=os.fsdecode(row.file), accepted=bool(row.accepted), lapsed=bool(row.lapsed))
            for row in rows
        ]

    def standing(self) -> dict[str, Decision]:
        """A dismissal in a settings file counts before what was decided in this workspace."""
        from ousast.findings.committed import committed_decisions  # It imports this module.

        decisions = [*self.all(), *committed_decisions(self._target, self._board).values()]
        return {decision.id: decision for decision in decisions if not decision.lapsed}

    def make(self, decision: Decision, line: int) -> None:
        """Fills in the code from the place."""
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
        """Let those lapse whose code has changed, and stand again if it has changed back."""
        for decision in self.all():
            stands = decision.code in self._versions_now(decision) or self._is_only_renamed(decision)
            if (lapsed := not stands) != decision.lapsed:
                update = "UPDATE decisions SET lapsed = ? WHERE id = ? AND code = ?"
                self._board.rows(update, lapsed, decision.id, decision.code)

    def _is_only_renamed(self, decision: Decision) -> bool:
        """Whether its function has moved, or differs only in its own name and in those of the functions it calls."""
        if decision.function in (None, MODULE_CODE):
            return False
        old = Piece(str(decision.function), "function", decision.file, 1, decision.code)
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
