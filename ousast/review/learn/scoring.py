"""The decision engine as the review funnel sees it."""

from collections.abc import Mapping
from typing import NamedTuple

from ousast.models.config import Config
from ousast.models.launch import Client, Launch
from ousast.models.routing import Assignment
from ousast.workspace import Target, Workspace


class Subject(NamedTuple):
    repository: Target
    kind: str
    cwe: str
    code: str
    line_offset: int
    """Of the line in question, from the first line of `code`."""


class Scorer(NamedTuple):
    key: str
    """Changes with the program, the settings and the examples."""
    assignments: Mapping[str, Assignment]
    """What the Run's Routes need beside `Job.SCORE`."""

    def score(self, client: Client[Launch], subject: Subject) -> float | None:
        """From 0 to 1, or None if no sample gave a vote. Threads may share a Scorer."""
        return None


def open_scorer(workspace: Workspace, config: Config) -> Scorer | None:
    """None until a program has been compiled."""
    return None
