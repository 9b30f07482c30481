"""Defines, for all languages, the records of which source lines ran and of what came of trying to run each lead."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import NamedTuple


class FileLines(NamedTuple):
    code: Set[int]
    """The numbers of the lines that can run."""
    reached: Set[int]
    """The numbers of the lines that did run."""


Measured = Mapping[str, FileLines]
"""Line coverage for each file, by its path in the tree. A file that was never built or loaded may be missing."""


class LeadOutcome(StrEnum):
    """What happened to a lead (a suspected bug) that running the code did not prove."""

    RAN_CLEAN = "ran clean"
    NEVER_RAN = "never ran"
    TRACED_ONLY = "traced, not run"
    """The lead was not run, because ousast has no run-time check for its kind of weakness or its language."""


class LeadRun(NamedTuple):
    outcome: LeadOutcome
    why: str = ""
    """Why the lead's code never ran, worded so that it can end a sentence in a report."""
    advice: str = ""
    """A sentence that says what would make the lead run."""
    is_unloadable: bool = False
    """Whether the lead never ran because importing a module failed."""
