"""Types for which lines and which leads have run. They are the same for every language."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import NamedTuple


class FileLines(NamedTuple):
    code: Set[int]
    """The numbers of the lines that can run."""
    reached: Set[int]
    """The numbers of the lines that did run."""


Measured = Mapping[str, FileLines]
"""The lines of each file, by its path in the tree. A file that was never built or loaded may be missing."""


class LeadOutcome(StrEnum):
    """The result of trying to run a lead that was not proven."""

    RAN_CLEAN = "ran clean"
    NEVER_RAN = "never ran"
    TRACED_ONLY = "traced, not run"
    """The lead was not run, because no oracle exists for its weakness or its language."""


class LeadRun(NamedTuple):
    outcome: LeadOutcome
    why: str = ""
    """Why the lead never ran, as the end of a sentence."""
    advice: str = ""
    """A sentence that says what would make the lead run."""
    is_unloadable: bool = False
    """Whether the cause is a module that does not import."""
