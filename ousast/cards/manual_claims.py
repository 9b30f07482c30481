"""Serves people and outside agents who work on cards between audits, when nothing keeps the cards up to date.

The commands `state claim` and `probe` import this module and must start quickly. So the slow modules that write cards
are imported inside functions.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from ousast.board import open_board
from ousast.cards.cards import Card, Cards
from ousast.cards.strategy import Strategy
from ousast.errors import CannotRun
from ousast.findings.crashes import Crashes, FindingStatus
from ousast.runners.harness import NATIVE
from ousast.source.caps import clip
from ousast.text import Say
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.findings.probes import ProbeService
    from ousast.sandbox.local import Sandbox

_ROWS = 10
_ROW_BYTES = 120


def write_cards(target: Target, sandbox: "Sandbox", say: Say, pinned: Strategy | None = None) -> None:
    """Write the cards of all the tree's runners. This may build the target, so call it only when no card is free."""
    if not (names := _runners_with_cards(target)):
        return
    from ousast.cards.writer import CardWriter, unserved
    from ousast.findings.probes import open_probes
    from ousast.source.index import Index

    with ExitStack() as opened:
        services = []
        for name in names:
            try:
                services.append(opened.enter_context(open_probes(target, sandbox, say, runner=name)))
            except CannotRun as error:
                if name == names[-1] and not services:
                    raise
                say(f"No cards are written for the {name} runner. {error}")
        for note in unserved(pinned, [probes.runner for probes in services]):
            say(note)
        if names != [NATIVE]:
            with closing(Index(target)) as index:
                index.refresh()
        # The cards of C and C++ are written from the fuzzer's coverage.
        if ready := [probes for probes in services if probes.runner.name != NATIVE or probes.runner.edges_covered()]:
            CardWriter(ready).refresh()


def _runners_with_cards(target: Target) -> list[str]:
    """Return the names of the runners to write cards for: the one that the settings choose, if they choose one.

    Otherwise they are the tree's main runner and those that have run in this workspace. C and C++ count only once they
    have been fuzzed, since their cards come from the fuzzer's coverage.
    """
    from ousast.runners import registry
    from ousast.settings.target import load_settings

    settings = load_settings(target)
    if chosen := registry.chosen_runner(target, settings):
        return [chosen]
    main = registry.main_runner(target, settings)
    languages = [name for name in registry.LANGUAGES if name == main or (target.folder / "runners" / name).exists()]
    return [NATIVE, *languages] if (target.folder / "corpus").exists() else languages


def why_none(cards: Cards, pinned: Strategy | None) -> str:
    if pinned and (left := cards.left()):
        return f"No {pinned} card is open. Open: {', '.join(f'{count} {name}' for name, count in left.items())}."
    return "No card is open. They come from the coverage of an audit."


def runner_of_held_card(target: Target, agent: str) -> str | None:
    """Return the name of the runner that the agent's card is for, if the agent holds one."""
    if not (target.folder / "runners").exists():
        return None  # Only C and C++ have been built, so every card is for them.
    with closing(open_board(target)) as board:
        card = Cards(board).held_by(agent)
    return (card.language or NATIVE) if card else None


@contextmanager
def at_work(probes: "ProbeService", agent: str) -> Iterator[Card | None]:
    """Yield the agent's card if it is for this runner, and renew its lease afterwards.

    If new code was covered meanwhile, the open cards are out of date. They are then withdrawn, and are written afresh
    when an agent next asks for one.
    """
    cards = Cards(probes.board)
    card = cards.held_by(agent)
    edges = card and probes.runner.edges_covered()
    yield card if card and (card.language or NATIVE) == probes.runner.name else None
    if card:
        cards.renew(agent)
        if probes.runner.edges_covered() != edges:
            cards.replace_open([])


def recent(target: Target) -> dict[str, list[str]]:
    """Return the latest few findings, rejected crashes, leases, notes and probes, each as one short line."""
    board = open_board(target)
    crashes = Crashes(target, board)
    latest = "ORDER BY rowid DESC LIMIT ?"
    probes = board.rows(f"SELECT verdict, detail, agent, input FROM probes {latest}", _ROWS)
    sections = {
        "findings": [
            f"{one.id} {one.title}"
            for one in crashes.latest(FindingStatus.CONFIRMED, FindingStatus.UNVERIFIED, count=_ROWS)
        ],
        "rejected": [
            f"{one.id} {one.reason}: {one.place}" for one in crashes.latest(FindingStatus.REJECTED, count=_ROWS)
        ],
        "claims": [f"{card} {holder} {function}" for card, holder, function in Cards(board).claims(_ROWS)],
        "notes": [" ".join(row) for row in board.rows(f"SELECT card, agent, text FROM notes {latest}", _ROWS)],
        "probes": [" ".join(filter(None, row)) for row in probes],
    }
    return {name: list(map(_short, rows)) for name, rows in sections.items()}


def _short(row: str) -> str:
    return clip(" ".join(row.split()), _ROW_BYTES - 2).encode()[:_ROW_BYTES].decode(errors="ignore")
