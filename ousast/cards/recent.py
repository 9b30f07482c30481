"""A view of the board that stays small however much is on it."""

from ousast.board import open_board
from ousast.cards.cards import Cards
from ousast.findings.crashes import Crashes, FindingStatus
from ousast.source.caps import clip
from ousast.workspace import Target

_ROWS = 10
_ROW_BYTES = 120


def recent(target: Target) -> dict[str, list[str]]:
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
