"""The mode `decide`: one pass of a judge over digests."""

from collections.abc import Callable
from typing import NamedTuple

from ousast.audit.ask.digests import digests
from ousast.audit.questions import Receipt, run_questions
from ousast.board import open_board
from ousast.findings.results import Results
from ousast.models.ceiling import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.routing import Routes, route
from ousast.workspace import Target

UNDER_TOKENS = 30_000


class Judgment(NamedTuple):
    answer: str | None
    shown: list[str]
    """The titles of the digests."""
    receipt: Receipt


def deciding_routes(config: Config, model: str, asked: Ceiling) -> Routes:
    """The user may lower the ceiling, but not raise it."""
    tokens = UNDER_TOKENS - 1 if asked.tokens is None else min(asked.tokens, UNDER_TOKENS - 1)
    return route(config, model, asked._replace(tokens=tokens), [ModelJob.DECIDE])


def decide(target: Target, question: str, routes: Routes, say: Callable[[str], None]) -> Judgment:
    shown, answers = digests(target, Results(target, open_board(target)), question), list[str]()
    text = "\n\n".join([*(f"== {title}\n{digest}" for title, digest in shown.items()), f"Question: {question}"])
    receipt = run_questions(target, routes, ModelJob.DECIDE, lambda ask: answers.append(ask(text)), say)
    return Judgment(next(iter(answers), None), list(shown), receipt)
