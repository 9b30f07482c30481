"""Keeps, for each lead, whether the latest audit ran it."""

from collections.abc import Mapping
from pathlib import Path

from ousast import formats
from ousast.runners.measured import LeadOutcome, LeadRun
from ousast.workspace import Target


def save(target: Target, runs: Mapping[str, LeadRun]) -> None:
    formats.save(_file(target), formats.LEAD_RUNS, {"runs": runs})


def load(target: Target) -> dict[str, LeadRun]:
    """Return them by the lead's id. There are none before the first audit."""
    try:
        stored = formats.load(_file(target), formats.LEAD_RUNS)["runs"]
        return {lead: LeadRun(LeadOutcome(outcome), *words) for lead, (outcome, *words) in stored.items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}


def _file(target: Target) -> Path:
    return target.folder / "lead-runs.json"
