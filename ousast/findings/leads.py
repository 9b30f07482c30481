"""Places that a sanitizer cannot judge, and how far their review has come."""

import json
import os
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from ousast.source.caps import harmless
from ousast.source.tree import C_FAMILY
from ousast.storage import Database


class Standing(StrEnum):
    UNREVIEWED = "unreviewed"
    DROPPED = "dropped"
    """By triage."""
    UNDECIDED = "undecided"
    """All its votes are in, and no two agree."""
    CLEARED = "cleared"
    REVIEWED = "reviewed"
    """Two votes call it a bug, which makes it a finding."""
    PROVEN = "proven"
    """By execution. It is listed as the confirmed finding that `why` names, and not as a lead."""
    FIXED = "fixed"
    """It was a finding, and its sink is gone."""


class Citation(NamedTuple):
    file: str
    line: int
    quote: str


class Lead(NamedTuple):
    id: str
    """It outlasts edits, and a renaming of its file."""
    kind: str
    cwe: str
    severity: str
    function: str
    file: str
    line: int
    offset: int
    """Of that line, from the first of its function."""
    evidence: str
    origin: str
    score: float
    code: str
    """A digest of its function."""
    basis: str
    """And of the functions that this one calls."""
    standing: Standing = Standing.UNREVIEWED
    why: str = ""
    citations: tuple[Citation, ...] = ()
    votes: str = ""
    found_by: str | None = None
    run: str | None = None

    @property
    def needs_sanitizer(self) -> bool:
        """A scanner's result in C or C++ that is of none of our families. Running the code judges those best."""
        return self.kind == "other-weakness" and self.file.endswith(C_FAMILY)

    @property
    def place(self) -> str:
        return f"{self.function} ({harmless(self.file)}:{self.line})"

    @property
    def title(self) -> str:
        return f"{self.kind} in {self.place}"


class Leads:
    def __init__(self, board: Database) -> None:
        self._board = board

    def all(self, *standings: Standing) -> list[Lead]:
        """The most promising first."""
        query = "SELECT * FROM leads WHERE standing IN (SELECT value FROM json_each(?)) ORDER BY score DESC, id"
        stored = map(Lead._make, self._board.rows(query, json.dumps(standings or list(Standing))))
        return [
            row._replace(
                file=os.fsdecode(row.file),
                standing=Standing(row.standing),
                citations=tuple(map(Citation._make, json.loads(str(row.citations)))),
            )
            for row in stored
        ]

    def save(self, leads: Iterable[Lead]) -> None:
        stored = (
            lead._asdict() | {"file": os.fsencode(lead.file), "citations": json.dumps(lead.citations)} for lead in leads
        )
        rows = [list(fields.values()) for fields in stored]
        self._board.many(f"INSERT OR REPLACE INTO leads VALUES ({', '.join('?' * len(Lead._fields))})", rows)

    def replace_all(self, leads: Iterable[Lead]) -> None:
        with self._board.transaction():
            self._board.rows("DELETE FROM leads")
            self.save(leads)
