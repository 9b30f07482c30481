"""Stores the leads, and whether the latest audit ran each of them."""

import json
import os
from collections.abc import Iterable, Mapping

from ousast import formats
from ousast.runners.measured import LeadOutcome, LeadRun
from ousast.source.leads.lead import Citation, Lead, LeadStatus
from ousast.storage import Database
from ousast.workspace import Target

_COLUMNS = Lead._fields.index("definition")
_RUNS_FILE = "lead-runs.json"


class Leads:
    def __init__(self, board: Database) -> None:
        self._board = board

    def all(self, *statuses: LeadStatus) -> list[Lead]:
        """Return the leads that have one of these statuses, or else every lead, the most promising first."""
        query = "SELECT * FROM leads WHERE standing IN (SELECT value FROM json_each(?)) ORDER BY score DESC, id"
        stored = (Lead(*row) for row in self._board.rows(query, json.dumps(statuses or list(LeadStatus))))
        return [
            lead._replace(
                file=os.fsdecode(lead.file),
                status=LeadStatus(lead.status),
                citations=tuple(map(Citation._make, json.loads(str(lead.citations)))),
            )
            for lead in stored
        ]

    def save(self, leads: Iterable[Lead]) -> None:
        stored = (
            lead._asdict() | {"file": os.fsencode(lead.file), "citations": json.dumps(lead.citations)} for lead in leads
        )
        rows = [list(fields.values())[:_COLUMNS] for fields in stored]
        self._board.many(f"INSERT OR REPLACE INTO leads VALUES ({', '.join('?' * _COLUMNS)})", rows)

    def replace_all(self, leads: Iterable[Lead]) -> None:
        with self._board.transaction():
            self._board.rows("DELETE FROM leads")
            self.save(leads)


def save_lead_runs(target: Target, runs: Mapping[str, LeadRun]) -> None:
    formats.save(target.folder / _RUNS_FILE, formats.LEAD_RUNS, {"runs": runs})


def load_lead_runs(target: Target) -> dict[str, LeadRun]:
    """Return what came of running each lead, by the lead's id. Before the first audit there is nothing."""
    try:
        stored = formats.load(target.folder / _RUNS_FILE, formats.LEAD_RUNS)["runs"]
        return {lead: LeadRun(LeadOutcome(outcome), *words) for lead, (outcome, *words) in stored.items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}
