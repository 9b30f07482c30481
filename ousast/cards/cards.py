"""Work cards, handed out under leases so that no two agents pay for the same one."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ousast.cards.strategy import Strategy, urgency
from ousast.errors import UsageError
from ousast.source.caps import clip
from ousast.source.tree import C_FAMILY
from ousast.storage import Database
from ousast.text import harmless_lines, well_formed

LEASE_SECONDS = 30 * 60
MOST_ATTEMPTS = 2
MOST_OPEN = 64
"""The most open cards that one strategy may have. Choosing a card reads no more than these, so it stays quick."""


class Scope(StrEnum):
    SITE = "site"
    """The card is about one place in a function."""
    PATCH = "patch"
    """The card is about code that a fix changed, or code like it."""
    BROAD = "broad"
    """The card is about a whole function, which more than one harness may lead to."""


class Card(NamedTuple):
    id: str
    """A hash of the function's code. When that code changes, the function gets a new card even if the old is closed."""
    kind: str
    function: str
    file: str
    harness: str
    score: float
    brief: str
    strategy: str = Strategy.FRONTIER
    scope: str = Scope.SITE
    line: int | None = None
    """The line that a probe must run before the card may be closed as clean. If None, entering the function will do."""
    basis: str | None = None
    """A hash of the code that the function calls. When it changes, a closed card is offered to agents again."""

    @property
    def aim(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.function

    @property
    def language(self) -> str:
        """The name of the card's runner, or an empty text for C and C++."""
        return _language(self.file, self.harness)


def _language(file: str, harness: str) -> str:
    """Return the name of a card's runner, or an empty text for C and C++.

    Every other runner has just one harness, which is named after the runner.
    """
    return "" if file.endswith(C_FAMILY) else harness


_COLUMNS = ", ".join(Card._fields)


def _storable(card: Card) -> Card:
    """Return the card with its text made valid UTF-8. The database requires that, and a file's name may not be."""
    return card._replace(file=well_formed(card.file), brief=harmless_lines(card.brief))


class Cards:
    def __init__(self, board: Database) -> None:
        self._board = board

    def replace_open(self, cards: Sequence[Card]) -> None:
        """Replace the open cards with these. A card that an agent holds keeps its text and its lease.

        A closed card stays closed, unless the code that its function calls has changed.
        """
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
        """End the leases that an earlier Run's agents left.

        Unless the Run is being resumed, unfinished cards that are out of attempts also get one more.
        """
        for (agent,) in self._board.rows("SELECT holder FROM cards WHERE expires > 0 AND holder GLOB 'agent-[0-9]*'"):
            self.release(agent, counts_as_try=False)
        if not resumed:
            self._board.rows("UPDATE cards SET attempts = 1 WHERE state != 'closed' AND attempts > 1")

    def is_spent(self, card: str, basis: str) -> bool:
        """Return whether this card is closed or out of attempts, and its callees have not changed since."""
        query = "SELECT 1 FROM cards WHERE id = ? AND (state = 'closed' OR attempts >= ?) AND coalesce(basis = ?, 1)"
        return bool(self._board.row(query, card, MOST_ATTEMPTS, basis))

    def left(self) -> dict[str, int]:
        """Return how many cards of each strategy can still be claimed."""
        query = "SELECT strategy, count(*) FROM cards WHERE state = 'open' AND attempts < ? GROUP BY strategy"
        return dict(self._board.rows(query, MOST_ATTEMPTS))

    def blocked_routes(self, card: str) -> dict[str, str]:
        """Return the harnesses through which agents could not reach this card's function, each with the reason."""
        return dict(self._board.rows("SELECT harness, why FROM routes WHERE card = ?", card))

    def claims(self, count: int) -> list[tuple[str, str, str]]:
        """Return the id, agent and function of up to `count` cards that are leased now, the latest lease first."""
        query = "SELECT id, holder, function FROM cards WHERE expires >= ? ORDER BY expires DESC LIMIT ?"
        return self._board.rows(query, time.time(), count)

    def claim(self, agent: str, strategy: Strategy | None = None, last: Collection[str] = ()) -> Card | None:
        """Return the card that the agent holds, or else lease it the best free one.

        A card whose id is in `last` is chosen only if no other is free.
        """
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
        """Extend the agent's lease, unless another agent has taken the card since.

        This works even on an expired lease, since a model's provider may have kept the agent waiting.
        """
        update = "UPDATE cards SET expires = ? WHERE expires > 0 AND holder = ?"
        self._board.rows(update, time.time() + LEASE_SECONDS, agent)

    def release(self, agent: str, *, counts_as_try: bool) -> None:
        """End the agent's lease.

        Unless `counts_as_try`, take back the attempt counted for the card and its strategy.
        """
        with self._board.transaction():
            released = "UPDATE cards SET expires = 0 WHERE expires > 0 AND holder = ? RETURNING id"
            for (card,) in self._board.rows(released, agent):
                self._count_attempt(card, 0 if counts_as_try else -1)

    def set_aside(self, card: Card) -> None:
        """Keep the card from being claimed until the next Run."""
        self._board.rows("UPDATE cards SET attempts = ? WHERE id = ?", MOST_ATTEMPTS, card.id)

    def note(self, agent: str, text: str) -> None:
        self._board.rows("INSERT INTO notes VALUES (?, ?, ?)", self.require(agent).id, agent, text)
        self.renew(agent)

    def tally(self) -> dict[str, int]:
        count = "SELECT count(*) FROM cards WHERE state = ?"
        return {state: self._board.row(count, state)[0] for state in ("closed", "open")}

    def _best_free(self, strategies: Sequence[Strategy], last: Collection[str]) -> str | None:
        """Return the id of the best card that no one holds.

        The languages take turns. Within a language, the order of preference is: no other agent works in the card's file
        or folder, the card is untried, its strategy is most due for a session, and its score is highest.
        """
        now = time.time()
        files = {file for (file,) in self._board.rows("SELECT file FROM cards WHERE expires >= ?", now)}
        folders = set(map(os.path.dirname, files))
        records = {name: counts for name, *counts in self._board.rows("SELECT name, sessions, finds FROM strategies")}
        free = (
            "SELECT id, file, harness, attempts, score FROM cards WHERE state = 'open' AND strategy = ?"
            " AND attempts < ? AND expires < ? ORDER BY attempts, score DESC LIMIT ?"
        )
        ranked = defaultdict(list)
        for strategy in strategies:
            turn = -urgency(strategy, *records.get(strategy, (0, 0)))
            for card, file, harness, attempts, score in self._board.rows(free, strategy, MOST_ATTEMPTS, now, MOST_OPEN):
                is_near = file in files, os.path.dirname(file) in folders
                ranked[_language(file, harness)].append((card in last, is_near, attempts, turn, -score, card))
        best = [min(ranked[language]) for language in sorted(ranked)]
        best = [one for one in best if one[-1] not in last] or best
        sessions = sum(count for count, _ in records.values())
        return str(best[sessions % len(best)][-1]) if best else None

    def _count_attempt(self, card: str, change: int) -> None:
        update = "UPDATE cards SET attempts = attempts + ? WHERE id = ? RETURNING strategy"
        (strategy,) = self._board.row(update, change, card)
        self._board.rows(
            "INSERT INTO strategies (name, sessions) VALUES (?1, max(?2, 0))"
            " ON CONFLICT DO UPDATE SET sessions = max(sessions + ?2, 0)",
            *(strategy, change),
        )


# Finding this folder with importlib.resources would add a third to the time of a claim.
_STRATEGIES = Path(__file__).parents[1] / "prompts/strategies"
_RECALLED = 5
_LONGEST_LINE = 420


def briefing(board: Database, card: Card) -> str:
    prompt = _STRATEGIES / f"{card.strategy}.md"
    if card.language and (outside_c := prompt.with_name(f"{card.strategy}-runner.md")).exists():
        prompt = outside_c
    strategy = prompt.read_text().strip()
    return "\n\n".join(filter(None, [f"Card {card.id}. {card.brief}", strategy, history(board, card)]))


def history(board: Database, card: Card) -> str:
    latest = f"ORDER BY rowid DESC LIMIT {_RECALLED}"
    closing = board.rows("SELECT closing FROM cards WHERE id = ? AND closing IS NOT NULL", card.id)
    notes = board.rows(f"SELECT text FROM notes WHERE card = ? {latest}", card.id)
    tried = board.rows(f"SELECT input, verdict, detail FROM probes WHERE card = ? {latest}", card.id)
    crashes = board.rows(
        f"SELECT reason, kind, line FROM crashes WHERE function = ? AND file = ? AND status != 'fixed' {latest}",
        *(card.function, card.file),
    )
    routes = list(Cards(board).blocked_routes(card.id).items())[-_RECALLED:]
    lines = [
        *(f"Closed once before, as {text}" for (text,) in closing),
        *(f"Note: {text}" for (text,) in notes),
        *(f"Tried: {' '.join(filter(None, row))}" for row in tried),
        *(f"Rejected ({why}): {kind} at line {line}" for why, kind, line in crashes if why),
        *(f"Already filed: {kind} at line {line}" for why, kind, line in crashes if not why),
        *(f"Not through {harness}: {why}" for harness, why in routes),
    ]
    return "\n".join(clip(line, _LONGEST_LINE) for line in lines)
