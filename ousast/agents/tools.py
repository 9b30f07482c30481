"""The tools that need no build, and the context that they work in.

A tool's signature and docstring declare it, both for models and for `bin/`. `peek` and `search` import this module, so
it loads everything else lazily.
"""

import time
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.cards.cards import Cards
    from ousast.sandbox.local import Sandbox
    from ousast.storage import Database


class ToolContext:
    """A tool context holds what the tools work on: a target, and the agent that calls them."""

    def __init__(self, target: Target, agent: str, *, isolated: bool = True) -> None:
        self.target = target
        self.agent = agent
        self.opened = time.monotonic()
        self.closed_card = False
        self._isolated = isolated

    def unseen(self, text: str) -> str:
        """Return the text without the source lines that the caller has already seen.

        This base class serves shell commands, which cannot know that, so it returns the text unchanged.
        """
        return text

    @cached_property
    def sandbox(self) -> "Sandbox":
        from ousast.sandbox.local import Sandbox

        return Sandbox(self.target.folder / "jobs", isolated=self._isolated)

    @cached_property
    def board(self) -> "Database":
        from ousast.board import open_board  # Reading and searching must start quickly, and need no board.

        return open_board(self.target)

    @property
    def cards(self) -> "Cards":
        from ousast.cards.cards import Cards

        return Cards(self.board)


_LONGEST_NOTE = 400


def read(
    context: ToolContext,
    ref: Annotated[str, "SYMBOL, FILE or FILE:FIRST-LAST."],
    *,
    show: Annotated[Literal["callers", "outline"] | None, "Its call sites, or its file's definitions, instead."] = None,
) -> str:
    """Show a function, type, macro or range of lines."""
    if show:
        from ousast.source.tools import overview  # Each command loads only its own tool.

        return (overview.callers if show == "callers" else overview.outline)(context.target, ref.strip())
    from ousast.source.tools import reading

    return context.unseen(reading.read(context.target, ref))


def search(
    context: ToolContext,
    pattern: Annotated[str, "A regular expression."],
    *,
    path: Annotated[str | None, "Search only this file or folder."] = None,
) -> str:
    """Find lines in the source, grouped by function."""
    from ousast.source.tools import searching

    return context.unseen(searching.search(context.target, pattern, path))


def show_patch(
    context: ToolContext,
    rev: Annotated[str, "A commit of the target."],
    *,
    path: Annotated[str | None, "Only this file or folder."] = None,
    start: Annotated[str | None, "The line to go on from, after a cut."] = None,
) -> str:
    """Show what a commit changed."""
    from ousast.source.repository import history

    return context.unseen(history.show_patch(context.target, context.sandbox, rev, path, start))


def note(context: ToolContext, text: Annotated[str, "One or two sentences."]) -> str:
    """Leave a hypothesis or a dead end for whoever works this card next."""
    context.cards.note(context.agent, text[:_LONGEST_NOTE])
    return "Noted."


def close(
    context: ToolContext,
    outcome: Annotated[
        Literal["clean", "unreachable", "blocked"],
        "clean: a probe got here, and there is no new bug. unreachable: no input can get here."
        " blocked: the harness or the build is in the way.",
    ],
    why: Annotated[str, "The evidence, in one or two sentences."],
) -> str:
    """Close the card without a finding."""
    from ousast.cards.closing import Closings

    said = Closings(context.board).close(context.agent, outcome, why[:_LONGEST_NOTE])
    context.closed_card = True
    return said
