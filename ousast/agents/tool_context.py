"""What the tools work on: a target, and during an audit one agent's probe service and allowance."""

import time
from functools import cached_property
from typing import TYPE_CHECKING

from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.cards.cards import Cards
    from ousast.sandbox.local import Sandbox
    from ousast.storage import Database


class ToolContext:
    def __init__(self, target: Target, agent: str, *, isolated: bool = True) -> None:
        self.target = target
        self.agent = agent
        self.opened = time.monotonic()
        self.closed_card = False
        self._isolated = isolated

    def unseen(self, text: str) -> str:
        """The text, less what the reader still has of it. A command cannot know what that is."""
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
