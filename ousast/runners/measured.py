"""What running a tree has shown of its lines and its leads, in a form that is the same for every language."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import NamedTuple


class FileLines(NamedTuple):
    code: Set[int]
    """The numbers of the lines that can run."""
    reached: Set[int]
    """Those among them that did."""


Measured = Mapping[str, FileLines]
"""By the file's path in the tree. A file that was never built or loaded may be missing."""


class LeadOutcome(StrEnum):
    """What came of running a lead that was not proven."""

    RAN_CLEAN = "ran clean"
    NEVER_RAN = "never ran"
    TRACED_ONLY = "traced, not run"
    """No oracle can prove its kind, or none exists for its language."""


class LeadRun(NamedTuple):
    outcome: LeadOutcome
    why: str = ""
    """Why it never ran, as the end of a sentence."""
    advice: str = ""
    """A sentence on what would make it run."""
    is_unloadable: bool = False
    """Whether the cause is a module that does not import."""
