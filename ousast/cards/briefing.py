"""Puts together what an agent is told: its card, its strategy's prompt, and what earlier work on the card left."""

from pathlib import Path

from ousast.cards.cards import Card, Cards
from ousast.source.caps import clip
from ousast.storage import Database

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
