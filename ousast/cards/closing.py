"""What it takes to close a card, and what opens it again."""

from collections.abc import Sequence
from typing import Literal

from ousast.cards.cards import Card, Cards, Scope
from ousast.errors import UsageError
from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.storage import Database

ClosingReason = Literal["clean", "unreachable", "blocked"]

_FEWEST_WORDS = 5


class Closings:
    def __init__(self, board: Database) -> None:
        self._board = board
        self._cards = Cards(board)

    def note_reached(self, card: Card) -> None:
        self._board.rows("UPDATE cards SET reached = 1 WHERE id = ?", card.id)

    def close(self, agent: str, outcome: ClosingReason, why: str) -> str:
        """Returns what became of the card."""
        with self._board.transaction():
            card = self._cards.require(agent)
            self._require_evidence(card, outcome, why)
            if outcome == "blocked" and card.scope == Scope.BROAD:
                self._board.rows("INSERT OR REPLACE INTO routes VALUES (?, ?, ?)", card.id, card.harness, why)
                self._board.rows("UPDATE cards SET state = 'withdrawn', expires = 0 WHERE id = ?", card.id)
                return f"This route to card {card.id} is given up. The card comes back if another leads there."
            self._close(card, f"{outcome}: {why}")
            return f"Closed card {card.id} as {outcome}."

    def credit(self, agent: str, crash: FiledCrash | None, frames: Sequence[str]) -> Card | None:
        """Count a new crash for the strategy of the agent's card, and close the card if the crash answers it.

        One elsewhere, or an unverified one, does not.
        """
        with self._board.transaction():
            card = self._cards.held_by(agent)
            if not (card and crash and crash.is_finding):
                return None
            self._board.rows("INSERT OR IGNORE INTO finds VALUES (?, ?)", crash.id, card.strategy)
            if crash.status is not FindingStatus.CONFIRMED or card.function not in frames:
                return None
            self._close(card, f"crash: {crash.id}")
            return card

    def sign(self, card: Card, model: str, strength: float) -> None:
        """Record which model saw no bug here. A card that a person closed has no signature, and stays closed."""
        update = "UPDATE cards SET model = ?, strength = ? WHERE id = ? AND state = 'closed'"
        self._board.rows(update, model, strength, card.id)

    def reopen_for(self, model: str, strength: float) -> None:
        """A stronger model gets one try at what a weaker one closed, after the cards that no one has tried."""
        self._board.rows(
            "UPDATE cards SET state = 'withdrawn', attempts = 1, reached = 0"
            " WHERE state = 'closed' AND model != ? AND strength < ?",
            *(model, strength),
        )

    def _require_evidence(self, card: Card, outcome: ClosingReason, why: str) -> None:
        reached = self._board.row("SELECT 1 FROM cards WHERE id = ? AND reached", card.id)
        if outcome == "clean" and not reached:
            raise UsageError(
                f"No probe has reached {card.aim}, so it cannot be called clean."
                " Probe it, or close it as `unreachable` and say what keeps every input out."
            )
        if outcome == "unreachable" and reached:
            raise UsageError(f"A probe has reached {card.aim}. If it holds no bug, close it as `clean`.")
        if outcome != "clean" and len(why.split()) < _FEWEST_WORDS:
            raise UsageError(f"To close a card as {outcome}, say what is in the way, in {_FEWEST_WORDS} words or more.")

    def _close(self, card: Card, closing: str) -> None:
        update = "UPDATE cards SET state = 'closed', expires = 0, closing = ?, model = NULL WHERE id = ?"
        self._board.rows(update, closing, card.id)
