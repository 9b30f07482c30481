"""Work cards, handed out under leases so that no two agents pay for the same one."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ousast.board.crashes import Entry, Status
from ousast.errors import UsageError
from ousast.storage import Database

LEASE_SECONDS = 30 * 60
MOST_ATTEMPTS = 2

_RECALLED = 5


class Card(NamedTuple):
    id: str
    """Made from the code that the card is about, so a closed card comes back only when that changes."""
    kind: str
    function: str
    file: str
    harness: str
    score: float
    brief: str


class Cards:
    def __init__(self, board: Database) -> None:
        self._board = board

    def deal(self, cards: Sequence[Card]) -> None:
        """Make these the open cards. Closed ones stay closed, and others that no one holds are withdrawn."""
        with self._board.transaction():
            self._board.rows("UPDATE cards SET state = 'withdrawn' WHERE state = 'open' AND expires < ?", time.time())
            self._board.many(
                f"INSERT INTO cards ({', '.join(Card._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET kind = excluded.kind, harness = excluded.harness,"
                " score = excluded.score, brief = excluded.brief, state = 'open' WHERE state != 'closed'",
                cards,
            )

    def start_run(self) -> None:
        """A new Run tries again what earlier ones left unfinished, and ends the leases of their agents."""
        killed = "expires > 0 AND holder GLOB 'agent-[0-9]*'"
        self._board.rows(f"UPDATE cards SET expires = 0, attempts = attempts - 1 WHERE {killed}")
        self._board.rows("UPDATE cards SET attempts = min(attempts, 1) WHERE state != 'closed'")

    def spent(self) -> set[str]:
        """The cards that will not be handed out again."""
        query = "SELECT id FROM cards WHERE state = 'closed' OR attempts >= ?"
        return {card for (card,) in self._board.rows(query, MOST_ATTEMPTS)}

    def briefing(self, card: Card) -> str:
        """The card, and what earlier sessions on it left behind."""
        latest = "WHERE card = ? ORDER BY rowid DESC LIMIT ?"
        notes = [text for (text,) in self._board.rows(f"SELECT text FROM notes {latest}", card.id, _RECALLED)]
        tried = self._board.rows(f"SELECT input, verdict, detail FROM probes {latest}", card.id, _RECALLED)
        history = [
            *(f"Note: {text}" for text in notes),
            *(f"Tried: {' '.join(filter(None, row))}" for row in tried),
        ]
        return "\n\n".join(filter(None, [f"Card {card.id}. {card.brief}", "\n".join(history)]))

    def claims(self, count: int) -> list[tuple[str, str, str]]:
        query = "SELECT id, holder, function FROM cards WHERE expires >= ? ORDER BY expires DESC LIMIT ?"
        return self._board.rows(query, time.time(), count)

    def claim(self, agent: str) -> Card | None:
        """The card that this agent holds, or else the best free one."""
        with self._board.transaction():
            now = time.time()
            free = "SELECT id FROM cards WHERE state = 'open' AND attempts < ? AND expires < ?"
            if not self.held_by(agent):
                self._board.rows(
                    "UPDATE cards SET holder = ?, expires = ?, attempts = attempts + 1"
                    f" WHERE id = ({free} ORDER BY attempts, score DESC LIMIT 1)",
                    *(agent, now + LEASE_SECONDS, MOST_ATTEMPTS, now),
                )
            return self.held_by(agent)

    def held_by(self, agent: str) -> Card | None:
        query = f"SELECT {', '.join(Card._fields)} FROM cards WHERE expires >= ? AND holder = ?"
        row = self._board.row(query, time.time(), agent)
        return Card(*row) if row else None

    def renew(self, agent: str) -> None:
        """Also a lease that ran out during a provider's pause, unless another agent has taken the card since."""
        update = "UPDATE cards SET expires = ? WHERE expires > 0 AND holder = ?"
        self._board.rows(update, time.time() + LEASE_SECONDS, agent)

    def release(self, agent: str, *, fair_try: bool) -> None:
        """A session that was cut short from outside does not count against its card."""
        update = "UPDATE cards SET expires = 0, attempts = attempts - ? WHERE expires > 0 AND holder = ?"
        self._board.rows(update, not fair_try, agent)

    def close(self, agent: str, outcome: str, why: str) -> Card:
        with self._board.transaction():
            card = self._require(agent)
            update = "UPDATE cards SET state = 'closed', expires = 0, closing = ? WHERE id = ?"
            self._board.rows(update, f"{outcome}: {why}", card.id)
            return card

    def credit(self, agent: str, crash: Entry | None, frames: Sequence[str]) -> Card | None:
        """Close the agent's card if this crash answers it. One elsewhere, or an unverified one, does not."""
        card = self.held_by(agent)
        if card and crash and crash.status is Status.CONFIRMED and card.function in frames:
            return self.close(agent, "crash", crash.id)
        return None

    def note(self, agent: str, text: str) -> None:
        self._board.rows("INSERT INTO notes VALUES (?, ?, ?)", self._require(agent).id, agent, text)

    def tally(self) -> dict[str, int]:
        counts = dict(self._board.rows("SELECT state, count(*) FROM cards GROUP BY state"))
        return {state: counts.get(state, 0) for state in ("closed", "open")}

    def _require(self, agent: str) -> Card:
        if card := self.held_by(agent):
            return card
        raise UsageError(f"{agent} holds no card. Claim one first; a lease lasts {LEASE_SECONDS // 60} minutes.")
