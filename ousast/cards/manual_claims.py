"""Cards for someone who works them outside an audit, where no dealer is running."""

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
    # Claiming a card that is already there needs none of these.
    from ousast.cards.driver_admission import DriverAdmission
    from ousast.cards.writer import CardWriter
    from ousast.findings.native_probes import NativeProbes

    with open_probes() as probes:
        if isinstance(probes, NativeProbes) and probes.edges_covered():
            CardWriter(DriverAdmission(probes)).deal()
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
    edges = card and probes.edges_covered()
    yield card
    if card:
        cards.renew(agent)
        if probes.edges_covered() != edges:
            cards.deal([])
