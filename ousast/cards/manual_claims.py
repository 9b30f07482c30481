"""Cards for someone who works them outside an audit, where nothing keeps the cards up to date."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from ousast.cards.cards import Card, Cards
from ousast.cards.strategy import Strategy
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.findings.probes import ProbeService


def claim(
    target: Target,
    cards: Cards,
    agent: str,
    pinned: Strategy | None,
    open_probes: Callable[[], AbstractContextManager["ProbeService"]],
) -> Card | None:
    if (card := cards.claim(agent, pinned)) or not (target.folder / "corpus").exists():
        return card
    from ousast.cards.writer import CardWriter  # Claiming a card that is already there does not need it.

    with open_probes() as probes:
        if probes.runner.edges_covered():
            CardWriter([probes]).deal()
    return cards.claim(agent, pinned)


def why_none(cards: Cards, pinned: Strategy | None) -> str:
    if pinned and (left := cards.left()):
        return f"No {pinned} card is open. Open: {', '.join(f'{count} {name}' for name, count in left.items())}."
    return "No card is open. They come from the coverage of an audit."


@contextmanager
def at_work(probes: "ProbeService", agent: str) -> Iterator[Card | None]:
    """The agent's card. New coverage puts the open ones out of date, so the next claim then deals afresh."""
    cards = Cards(probes.board)
    card = cards.held_by(agent)
    edges = card and probes.runner.edges_covered()
    yield card
    if card:
        cards.renew(agent)
        if probes.runner.edges_covered() != edges:
            cards.deal([])
