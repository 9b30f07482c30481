"""Work cards, handed out under leases so that no two agents pay for the same one."""

import os
import time
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

from ousast.cards.strategy import Strategy, urgency
from ousast.errors import UsageError
from ousast.storage import Database
from ousast.text import harmless_lines, well_formed

LEASE_SECONDS = 30 * 60
MOST_ATTEMPTS = 2

_LOOKED_AT = 64
"""Of each strategy's best cards: more than are ever dealt, and few enough that a claim takes the same time always."""


class Scope(StrEnum):
    SITE = "site"
    PATCH = "patch"
    BROAD = "broad"
    """A whole function, which more than one harness may lead to."""


class Card(NamedTuple):
    id: str
    """Made from the code that the card is about, so a closed card comes back when that changes."""
    kind: str
    function: str
    file: str
    harness: str
    score: float
    brief: str
    strategy: str = Strategy.FRONTIER
    scope: str = Scope.SITE
    line: int | None = None
    """Set if entering the function is not enough to reach the card."""
    basis: str | None = None
    """A digest of the function's callees. A change there brings a closed card back too."""

    @property
    def aim(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.function


_COLUMNS = ", ".join(Card._fields)


def _storable(card: Card) -> Card:
    """A file's name need not be UTF-8, which the database requires."""
    return card._replace(file=well_formed(card.file), brief=harmless_lines(card.brief))


class Cards:
    def __init__(self, board: Database) -> None:
        self._board = board

    def deal(self, cards: Sequence[Card]) -> None:
        """Make these the open cards. Closed ones stay closed, and others that no one holds are withdrawn."""
        renewed = ", ".join(f"{column} = excluded.{column}" for column in Card._fields[1:])
        with self._board.transaction():
            self._board.rows("UPDATE cards SET state = 'withdrawn' WHERE state = 'open' AND expires < ?", time.time())
            self._board.many(
                "UPDATE cards SET state = 'withdrawn', attempts = 0, reached = 0 WHERE id = ? AND basis != ?",
                [(card.id, card.basis) for card in cards],
            )
            self._board.many(
                f"INSERT INTO cards ({_COLUMNS}) VALUES ({', '.join('?' * len(Card._fields))})"
                f" ON CONFLICT DO UPDATE SET {renewed}, state = 'open' WHERE state != 'closed' AND expires < ?",
                [(*_storable(card), time.time()) for card in cards],
            )

    def start_run(self, *, resumed: bool = False) -> None:
        """Ends the leases of earlier agents. Only a new Run tries again what they left unfinished."""
        for (agent,) in self._board.rows("SELECT holder FROM cards WHERE expires > 0 AND holder GLOB 'agent-[0-9]*'"):
            self.release(agent, counts_as_try=False)
        if not resumed:
            self._board.rows("UPDATE cards SET attempts = 1 WHERE state != 'closed' AND attempts > 1")

    def is_spent(self, card: str, basis: str) -> bool:
        """Whether it would not be handed out again, were it dealt."""
        query = "SELECT 1 FROM cards WHERE id = ? AND (state = 'closed' OR attempts >= ?) AND coalesce(basis = ?, 1)"
        return bool(self._board.row(query, card, MOST_ATTEMPTS, basis))

    def left(self) -> dict[str, int]:
        """How many cards each strategy has that can still be claimed."""
        query = "SELECT strategy, count(*) FROM cards WHERE state = 'open' AND attempts < ? GROUP BY strategy"
        return dict(self._board.rows(query, MOST_ATTEMPTS))

    def blocked_routes(self, card: str) -> dict[str, str]:
        """The harnesses that were shown not to lead to a broad card, and why."""
        return dict(self._board.rows("SELECT harness, why FROM routes WHERE card = ?", card))

    def claims(self, count: int) -> list[tuple[str, str, str]]:
        query = "SELECT id, holder, function FROM cards WHERE expires >= ? ORDER BY expires DESC LIMIT ?"
        return self._board.rows(query, time.time(), count)

    def claim(self, agent: str, strategy: Strategy | None = None, last: Collection[str] = ()) -> Card | None:
        """The card that this agent holds, or else the best free one. Those in `last` come after all others."""
        strategies = [strategy] if strategy else list(Strategy)
        with self._board.transaction():
            if not self.held_by(agent) and (best := self._best_free(strategies, last)):
                self._board.rows("UPDATE cards SET expires = 0 WHERE expires > 0 AND holder = ?", agent)
                lease = "UPDATE cards SET holder = ?, expires = ? WHERE id = ?"
                self._board.rows(lease, agent, time.time() + LEASE_SECONDS, best)
                self._count_attempt(best, 1)
            return self.held_by(agent)

    def held_by(self, agent: str) -> Card | None:
        row = self._board.row(f"SELECT {_COLUMNS} FROM cards WHERE expires >= ? AND holder = ?", time.time(), agent)
        return Card(*row) if row else None

    def require(self, agent: str) -> Card:
        if card := self.held_by(agent):
            return card
        raise UsageError(f"{agent} holds no card. Claim one first; a lease lasts {LEASE_SECONDS // 60} minutes.")

    def renew(self, agent: str) -> None:
        """Also a lease that ran out during a provider's pause, unless another agent has taken the card since."""
        update = "UPDATE cards SET expires = ? WHERE expires > 0 AND holder = ?"
        self._board.rows(update, time.time() + LEASE_SECONDS, agent)

    def release(self, agent: str, *, counts_as_try: bool) -> None:
        """A session that was cut short from outside counts against neither its card nor its strategy."""
        with self._board.transaction():
            released = "UPDATE cards SET expires = 0 WHERE expires > 0 AND holder = ? RETURNING id"
            for (card,) in self._board.rows(released, agent):
                self._count_attempt(card, 0 if counts_as_try else -1)

    def set_aside(self, card: Card) -> None:
        """Until the next Run."""
        self._board.rows("UPDATE cards SET attempts = ? WHERE id = ?", MOST_ATTEMPTS, card.id)

    def note(self, agent: str, text: str) -> None:
        self._board.rows("INSERT INTO notes VALUES (?, ?, ?)", self.require(agent).id, agent, text)
        self.renew(agent)

    def tally(self) -> dict[str, int]:
        count = "SELECT count(*) FROM cards WHERE state = ?"
        return {state: self._board.row(count, state)[0] for state in ("closed", "open")}

    def _best_free(self, strategies: Sequence[Strategy], last: Collection[str]) -> str | None:
        """Away from the other agents first, then untried, then by the strategy's turn, then by score."""
        now = time.time()
        files = {file for (file,) in self._board.rows("SELECT file FROM cards WHERE expires >= ?", now)}
        folders = set(map(os.path.dirname, files))
        records = {name: counts for name, *counts in self._board.rows("SELECT name, sessions, finds FROM strategies")}
        free = (
            "SELECT id, file, attempts, score FROM cards WHERE state = 'open' AND strategy = ? AND attempts < ?"
            " AND expires < ? ORDER BY attempts, score DESC LIMIT ?"
        )
        ranked = []
        for strategy in strategies:
            turn = -urgency(strategy, *records.get(strategy, (0, 0)))
            for card, file, attempts, score in self._board.rows(free, strategy, MOST_ATTEMPTS, now, _LOOKED_AT):
                is_near = file in files, os.path.dirname(file) in folders
                ranked.append((card in last, is_near, attempts, turn, -score, card))
        return str(min(ranked)[-1]) if ranked else None

    def _count_attempt(self, card: str, change: int) -> None:
        update = "UPDATE cards SET attempts = attempts + ? WHERE id = ? RETURNING strategy"
        (strategy,) = self._board.row(update, change, card)
        self._board.rows(
            "INSERT INTO strategies (name, sessions) VALUES (?1, max(?2, 0))"
            " ON CONFLICT DO UPDATE SET sessions = max(sessions + ?2, 0)",
            *(strategy, change),
        )
