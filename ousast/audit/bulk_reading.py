"""A cheap model reads files in chunks, so that whoever asks need not."""

import io
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ousast.audit.questions import Ask
from ousast.models.ceiling import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import TIERS, ModelJob
from ousast.models.routing import Routes, route, serving
from ousast.source import access
from ousast.source.caps import READ, harmless, show
from ousast.workspace import repository_of

CHUNK_LINES = 400
DEFAULT_USD = 0.05

_NOTHING = "NOTHING"
"""The prompt's word for a chunk that has no bearing on the question."""


class Chunk(NamedTuple):
    path: str
    first: int
    lines: list[bytes]

    @property
    def place(self) -> str:
        return f"{harmless(self.path)}:{self.first}-{self.first + len(self.lines) - 1}"

    @property
    def text(self) -> str:
        numbered = (f"{number} {show(line.rstrip(), READ.width)}" for number, line in enumerate(self.lines, self.first))
        return "\n".join([f"== {self.place}", *numbered])


class BulkReading:
    def __init__(self, question: str, files: Sequence[Path]) -> None:
        """Every file passes the gate here, before anything is spent."""
        self.chunks = [chunk for file in dict.fromkeys(files) for chunk in _chunks(file)]
        self.answers: dict[str, str] = {}
        """By the place of each chunk that had something to say."""
        self.done = 0
        self._question = question

    def read(self, ask: Ask) -> None:
        for chunk in self.chunks:
            answer = ask(f"{chunk.text}\n\nQuestion: {self._question}")
            if answer.removesuffix(".") not in (_NOTHING, ""):
                self.answers[chunk.place] = answer
            self.done += 1

    @property
    def stopped_before(self) -> str | None:
        return self.chunks[self.done].place if self.done < len(self.chunks) else None


def reading_routes(config: Config, model: str, asked: Ceiling) -> Routes:
    """Only a ceiling in tokens, on a model without a price, lifts the default one in dollars."""
    is_priced = config.resolve(serving(config, model, TIERS[ModelJob.READ])).price is not None
    if asked.usd is None and (is_priced or asked.tokens is None):
        asked = asked._replace(usd=DEFAULT_USD)
    return route(config, model, asked, [ModelJob.READ])


def _chunks(file: Path) -> Iterator[Chunk]:
    # The user names these files, so they may lie anywhere. The gate still judges both the name and where it leads.
    access.confine(Path(os.sep), str(file.absolute()))
    real = Path(os.path.realpath(file))
    lines, first = io.BytesIO(access.load(repository_of(real.parent) or Path(os.sep), str(real))), 1
    while batch := list(islice(lines, CHUNK_LINES)):
        yield Chunk(str(file), first, batch)
        first += CHUNK_LINES
