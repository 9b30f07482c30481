"""Puts questions to a model that has no tools: a single question, or the same question on each chunk of some files."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ousast.agents import toolbox
from ousast.agents.model_plan import ModelPlan
from ousast.agents.model_run import Receipt, open_model_run
from ousast.models.billing import Ceiling
from ousast.models.client import Client
from ousast.models.config import Config
from ousast.models.conversation import UNANSWERED, Finish
from ousast.models.failures import AccountError, BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import TIERS, ModelJob
from ousast.models.routing import Routes, route, serving
from ousast.source import access
from ousast.source.caps import READ, show
from ousast.text import Say, harmless
from ousast.workspace import Target, repository_of

Ask = Callable[[str], str]
"""Puts one question to the model, and returns its answer."""

CHUNK_LINES = 400
DEFAULT_USD = 0.05

_NOTHING = "NOTHING"
"""The prompt tells the model to answer with this word if a piece of a file is irrelevant to the question."""


def run_questions(target: Target, routes: Routes, job: ModelJob, work: Callable[[Ask], None], say: Say) -> Receipt:
    """Call `work` inside a new Run, passing it a function that asks the model. `job` also names the prompt to use.

    If the budget runs out or the provider fails, `work` is stopped at that question.
    """
    with open_model_run(target, ModelPlan(routes, 1, None).checked(target.source), say) as run:

        def step() -> bool:
            try:
                work(lambda text: _answer(run.client, job, text))
            except (BudgetExhausted, AccountError, ContextOverflow, ProviderError) as error:
                run.stopper.note_failure(error)
            return not run.stopper.reason

        run.execute({job: step})
        return run.finish()


def _answer(client: Client, job: ModelJob, text: str) -> str:
    conversation = toolbox.opening(job, [])
    conversation.add_user(text)
    with client.launch(job, job, kind="decision") as launch:
        reply = launch.ask(conversation)
        if reply.finish is Finish.STOP:
            return reply.text.strip()
        launch.record.outcome = reply.finish
    return f"{reply.text.strip()}\n[{UNANSWERED[reply.finish]}]".lstrip()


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
    """Has a cheap model read files in chunks and answer one question on each, so that the asker need not read them.

    All files are loaded at the start, so a file that may not be sent is refused before anything is spent.
    """

    def __init__(self, question: str, files: Sequence[Path]) -> None:
        self.chunks = [chunk for file in dict.fromkeys(files) for chunk in _chunks(file)]
        self.answers: dict[str, str] = {}
        """The answers, keyed by the chunk's FILE:FIRST-LAST. A chunk that is irrelevant to the question has none."""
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
        """The file and lines of the first chunk that was not read, or None if all were."""
        return self.chunks[self.done].place if self.done < len(self.chunks) else None


def reading_routes(config: Config, model: str, asked: Ceiling) -> Routes:
    """Return the model and the budget for `tokens bulk-read`.

    The limit is DEFAULT_USD if the user gave none in dollars, unless the model has no price and has a limit in tokens.
    """
    is_priced = config.resolve(serving(config, model, TIERS[ModelJob.READ])).price is not None
    if asked.usd is None and (is_priced or asked.tokens is None):
        asked = asked._replace(usd=DEFAULT_USD)
    return route(config, model, asked, [ModelJob.READ])


def _chunks(file: Path) -> Iterator[Chunk]:
    # The user names these files, so they may lie anywhere. A secret file is still refused, also behind a link.
    access.confine(Path(os.sep), str(file.absolute()))
    real = Path(os.path.realpath(file))
    lines, first = io.BytesIO(access.load(repository_of(real.parent) or Path(os.sep), str(real))), 1
    while batch := list(islice(lines, CHUNK_LINES)):
        yield Chunk(str(file), first, batch)
        first += CHUNK_LINES
