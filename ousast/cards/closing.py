"""Notes whether probes have reached a card, closes it when the evidence allows, and reopens it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Literal

from ousast.cards.cards import Card, Cards, Scope
from ousast.errors import UsageError
from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.source.facts import bare_name
from ousast.storage import Database

if TYPE_CHECKING:  # Closing a card must start quickly, and runs no probe.
    from ousast.findings.probes import ProbeRequest, ProbeService
    from ousast.findings.verdict import Verdict

ClosingReason = Literal["clean", "unreachable", "blocked"]

_FEWEST_WORDS = 5
_MOST_CALLERS = 32


class Closings:
    def __init__(self, board: Database) -> None:
        self._board = board
        self._cards = Cards(board)

    def note_reached(self, card: Card) -> None:
        self._board.rows("UPDATE cards SET reached = 1 WHERE id = ?", card.id)

    def close(self, agent: str, outcome: ClosingReason, why: str) -> str:
        """Close the agent's card, and return a sentence that says what became of it."""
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
        """Credit a new finding to the strategy of the agent's card. Return the card if the finding closes it.

        It does so only if the crash is confirmed and has the card's function on its stack.
        """
        with self._board.transaction():
            card = self._cards.held_by(agent)
            if not (card and crash and crash.is_finding):
                return None
            self._board.rows("INSERT OR IGNORE INTO finds VALUES (?, ?)", crash.id, card.strategy)
            # Outside C and C++, a stack and the index spell the name of a method differently.
            is_on_stack = (
                bare_name(card.function) in map(bare_name, frames) if card.language else card.function in frames
            )
            if crash.status is not FindingStatus.CONFIRMED or not is_on_stack:
                return None
            self._close(card, f"crash: {crash.id}")
            return card

    def sign(self, card: Card, model: str, strength: float) -> None:
        """Record which model closed the card without finding a bug, so that a stronger model can try it later.

        A card that a person closed has no model recorded, so it stays closed.
        """
        update = "UPDATE cards SET model = ?, strength = ? WHERE id = ? AND state = 'closed'"
        self._board.rows(update, model, strength, card.id)

    def reopen_for(self, model: str, strength: float) -> None:
        """Reopen, for one attempt each, the cards that a weaker model closed.

        They are handed out after untried cards.
        """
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


def probe_for_card(
    probes: "ProbeService", inputs: Sequence[bytes], request: "ProbeRequest", card: Card | None
) -> list["Verdict"]:
    """Probe the inputs, and note whether one of them reached the card's code."""
    if not card:
        return probes.probe(inputs, request)
    request = request._replace(card=card.id, watch=card.function)
    verdicts = probes.probe(inputs, request)
    if request.want == card.aim and any(one.reached is not None for one in verdicts):
        has_reached = any(one.reached for one in verdicts)
    else:
        has_reached = any(probes.reaches(aim, inputs, request) for aim in _signs_of_reaching(probes, card))
    if has_reached:
        Closings(probes.board).note_reached(card)
    return verdicts


def _signs_of_reaching(probes: "ProbeService", card: Card) -> Iterator[str]:
    """Yield each place that counts as reaching the card if a probe gets there, starting with the card's own.

    Some runners can only tell which function names appear in a testcase's text, and a testcase cannot name a private
    function. For those runners, the function's public callers count too.
    """
    yield card.aim
    if not card.language or probes.runner.watchable(card.function):
        return
    from ousast.source.index import Index  # Few probes need it.

    with closing(Index(probes.target)) as index:
        waiting = [one for one in index.definitions(card.function) if one.file == card.file]
        for function in islice(waiting, _MOST_CALLERS):
            if (ref := index.program.ref(function)) and index.program.routine(ref).exported:
                yield function.name
            else:
                waiting += {call.caller for call in index.callers(function)}.difference(waiting)
