"""Ten made-up nights on top of a real first audit, written through the product's own stores."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from random import Random

from benchmarks.made_up_boards import NOTE, Place, our_card
from benchmarks.scripted_provider import MODEL
from ousast.board import open_board
from ousast.cards.cards import Cards
from ousast.findings.crashes import Crashes, FindingStatus
from ousast.findings.decisions import Decision, Decisions
from ousast.findings.leads import Leads
from ousast.findings.results import Baseline
from ousast.models.billing import Bill, Tokens
from ousast.models.ledger import LaunchRecord, Ledger, runs_folder
from ousast.runners import corpus
from ousast.runs.run import Run
from ousast.source.index import Index
from ousast.source.leads.lead import LeadStatus
from ousast.storage import Database, digest
from ousast.weaknesses import RejectReason
from ousast.workspace import Target

NIGHTS = 10
LAUNCHES = 2_000
"""This and the next four are for each night."""
_CLOSED_CARDS, _PROBES, _CRASHES, _CORPUS = 500, 10_000, 30, 500
_FIXED_LEADS = 20
_TASKS = ("agents", "agents", "hunt-a", "hunt-b", "triage")
_MOST_CALLS = 9


def add_history(target: Target) -> None:
    random = Random(0)
    with closing(open_board(target)) as board:
        findings = _add_crashes(target, board, random)
        cards = _add_cards(board, random)
        leads = Leads(board)
        model = leads.all()[0]._replace(status=LeadStatus.FIXED, code="gone")
        leads.save(model._replace(id=digest(str(number))[:12]) for number in range(NIGHTS * _FIXED_LEADS))
    for _ in range(NIGHTS * _CORPUS):
        corpus.add(corpus.Corpus(target.folder / "corpus").shared, random.randbytes(random.randrange(8, 512)))
    journal = runs_folder(target.workspace) / str(Baseline.load(target).run) / "journal.json"
    for night in range(NIGHTS):
        with Run(target.workspace, f"night {night}") as run:
            for _ in range(LAUNCHES):
                _launch(run.ledger, random, cards, findings)
            shutil.copy(journal, run.folder)
            run.finish("wall", resumable=False)
        Baseline(run.id, findings, findings).save(target)


def _add_crashes(target: Target, board: Database, random: Random) -> tuple[str, ...]:
    """Copies of a real one, in other functions. Half are rejected, and the user has decided on a sixth."""
    crashes, decisions = Crashes(target, board), Decisions(target, board)
    real = next(entry for entry in crashes.all() if entry.function == "read_sender")
    with closing(Index(target)) as index:
        functions = [one for one in index.functions() if one.file.startswith("src/")]
    for number, function in enumerate(random.choices(functions, k=NIGHTS * _CRASHES)):
        place = {"function": function.name, "file": function.file, "line": function.first_line + 1}
        entry = real._replace(id=digest("crash", str(number))[:12], frames=[function.name, "main"], **place)  # type: ignore[arg-type]
        entry = entry._replace(status=FindingStatus.REJECTED, reason=RejectReason.FLAKY) if number % 2 else entry
        crashes.save(entry)
        crashes.folder(entry).mkdir(parents=True)
        for name in ("input", "report.md"):
            shutil.copy(crashes.folder(real) / name, crashes.folder(entry))
        if number % 6 == 0:
            decision = Decision(entry.id, number % 12 == 0, NOTE, entry.kind, entry.cwe, function.file, function.name)
            decisions.make(decision, function.first_line + 1)
    return tuple(sorted(crashes.finding_ids()))


def _add_cards(board: Database, random: Random) -> list[str]:
    """Closed ones, each with a note and its probes. The real cards stay open."""
    cards = [our_card(Place(f"closed-{number}", number)) for number in range(NIGHTS * _CLOSED_CARDS)]
    ids, inputs = [card.id for card in cards], [random.randbytes(16).hex() for _ in range(NIGHTS * _PROBES)]
    real = board.rows("SELECT id FROM cards WHERE state = 'open'")
    Cards(board).replace_open(cards)
    board.rows("UPDATE cards SET state = 'closed' WHERE state = 'open'")
    board.many("UPDATE cards SET state = 'open' WHERE id = ?", real)
    board.many("INSERT INTO notes (card, agent, text) VALUES (?, 'agent-1', ?)", [(card, NOTE) for card in ids])
    board.many(
        "INSERT INTO probes (verdict, input, harness, agent, card) VALUES ('clean', ?, 'show', 'agent-1', ?)",
        [(data, random.choice(ids)) for data in inputs],
    )
    epoch, _, *answer = board.row("SELECT epoch, input, harness, verdict, hits FROM tried")
    board.many("INSERT INTO tried VALUES (?, ?, ?, ?, ?)", [(epoch, data, *answer) for data in inputs])
    return ids


def _launch(ledger: Ledger, random: Random, cards: Sequence[str], findings: Sequence[str]) -> None:
    task, turns = random.choice(_TASKS), random.randint(1, _MOST_CALLS)
    found = [random.choice(findings)] * (random.random() < 0.02)
    record = LaunchRecord(turns=turns, probes=turns // 2, testcases=turns, card=random.choice(cards), findings=found)
    launch = ledger.open_launch(task, f"agent-{random.randint(1, 16)}", "launch", "openai-chat", MODEL)
    for turn in range(turns):
        bill = Bill.of_call(Tokens(random.randrange(3_000), 2_000 * turn, 0, random.randrange(600)), 0.004)
        ledger.settle(ledger.reserve(launch, record, bill), bill, MODEL)
    ledger.close_launch(launch, record)
