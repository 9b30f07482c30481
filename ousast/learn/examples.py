"""Code whose label is known for a fact."""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from ousast.learn.excerpts import Excerpt
from ousast.storage import digest


class Source(StrEnum):
    """Where two disagree about the same code, the earlier one here is believed."""

    DECISION = "decision"
    PROOF = "proof"
    IMPORT = "import"
    FIX = "fix"


class Example(NamedTuple):
    repository: str
    family: str
    flawed: bool
    source: Source
    excerpt: Excerpt
    origin: str
    """The finding, the row or the changed function. Both sides of a fix have the same."""

    @property
    def id(self) -> str:
        return digest(json.dumps([self.family, self.flawed, self.excerpt]))

    @property
    def label(self) -> str:
        return "flawed" if self.flawed else "safe"


def reconciled(examples: Iterable[Example]) -> list[Example]:
    """One example for each question in a repository, in an order that depends on content alone.

    Code that one fix left behind and a later one had to mend is flawed.
    """
    believed: dict[tuple[str, str, Excerpt], Example] = {}
    for example in sorted(examples, key=lambda one: (list(Source).index(one.source), not one.flawed)):
        believed.setdefault((example.repository, example.family, example.excerpt), example)
    return sorted(believed.values(), key=lambda one: (one.id, one.repository))


def has_both_labels(examples: Iterable[Example]) -> bool:
    return len({example.flawed for example in examples}) == 2
