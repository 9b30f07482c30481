"""The same made-up history on both tools' boards: so many open cards, closed cards, probes, notes and crashes."""

import json
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.contestants import OPEN_CARD, PROBED, Ours, Peer
from ousast.board import open_board
from ousast.cards.cards import Card, Cards
from ousast.cards.strategy import Strategy
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.runners.harness import Origin
from ousast.weaknesses import RejectReason
from ousast.workspace import find_target

_FOLDERS = 50
_BRIEF = "12 memcpy(name, body, length);\n" * 60
NOTE = "The length is checked before the copy, so this route is closed."


class Place(NamedTuple):
    """What a card is about."""

    card: str
    number: int

    @property
    def folder(self) -> str:
        return f"src/part{self.number % _FOLDERS}"

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.card}.c"

    @property
    def function(self) -> str:
        return f"parse_{self.number}"


def fill_ours(ours: Ours, source: Path, rows: int) -> None:
    target, (opened, closed) = find_target(str(source), ours.state), _places(rows)
    with closing(open_board(target)) as board, board.transaction():
        Cards(board).replace_open([our_card(place) for place in (*closed, *opened)])
        board.many("UPDATE cards SET state = 'closed' WHERE id = ?", [(place.card,) for place in closed])
        board.many(
            "INSERT INTO probes (verdict, input, harness, agent, card) VALUES ('clean', ?, 'main', 'agent-1', ?)",
            [(f"{PROBED}{place.number}", place.card) for place in closed],
        )
        board.many(
            "INSERT INTO notes (card, agent, text) VALUES (?, 'agent-1', ?)", [(one.card, NOTE) for one in closed]
        )
        crashes = [_our_crash(place) for place in closed]
        for crash in crashes:
            Crashes(target, board).save(crash)
        board.many(
            "INSERT INTO finds (crash, strategy) VALUES (?, ?)",
            [(crash.id, Strategy.FRONTIER) for crash in crashes if crash.is_finding],
        )


def fill_peer(peer: Peer, rows: int) -> None:
    """It closes a card with a row among its claims, and notes a crash as the status of a hypothesis."""
    (opened, closed), now = _places(rows), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def write(name: str, fields: Iterable[dict[str, object]]) -> None:
        with (peer.state / f"{name}.jsonl").open("w") as file:
            file.writelines(json.dumps(row | {"created_at": now}) + "\n" for row in fields)

    def about(place: Place, kind: str) -> dict[str, object]:
        return {"id": f"{kind}-{place.number}", "agent": "1", "card_id": place.card}

    write("work-cards", map(_peers_card, (*closed, *opened)))
    write("state/claims", (about(one, "C") | {"status": "discarded", "updated_at": now} for one in closed))
    write(
        "state/runs", (about(one, "RUN") | {"verdict": "CLEAN", "testcase": f"{PROBED}{one.number}"} for one in closed)
    )
    write("state/notes", (about(one, "NOTE") | {"kind": "guard", "text": NOTE} for one in closed))
    write("state/hypotheses", (about(one, "H") | {"file": one.file, "status": f"CRASH-{one.number}"} for one in closed))


def _places(rows: int) -> tuple[list[Place], list[Place]]:
    opened, closed = ([Place(f"{state}{number}", number) for number in range(rows)] for state in (OPEN_CARD, "closed-"))
    return opened, closed


def our_card(place: Place) -> Card:
    strategy = list(Strategy)[place.number % len(Strategy)]
    return Card(place.card, "frontier", place.function, place.file, "main", place.number, _BRIEF, strategy)


def _our_crash(place: Place) -> FiledCrash:
    """Every other one is rejected."""
    reason = RejectReason.FLAKY if place.number % 2 else None
    return FiledCrash(
        id=f"crash-{place.number}",
        status=FindingStatus.REJECTED if reason else FindingStatus.CONFIRMED,
        reason=reason,
        kind="heap-buffer-overflow",
        access="READ",
        function=place.function,
        file=place.file,
        line=12,
        frames=[place.function, "main"],
        harness="main",
        origin=Origin.PROGRAM,
        review=None,
        review_why=None,
        found_by="agent-1",
        run=None,
        sanitizers="address",
        epoch="",
    )


def _peers_card(place: Place) -> dict[str, object]:
    return {
        "id": place.card,
        "kind": "ranked-source",
        "file": place.file,
        "function": place.function,
        "subsystem": place.folder,
        "score": place.number,
        "strategy": "S7",
        "mode": "auto",
        "status": "unclaimed",
    }
