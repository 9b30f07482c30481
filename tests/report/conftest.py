from types import SimpleNamespace

import pytest

from ousast.board import open_board
from ousast.findings.crashes import Crashes, FiledCrash, FindingStatus
from ousast.findings.leads import Leads
from ousast.runners.harness import Origin
from ousast.source.leads.lead import Citation, Lead, LeadStatus
from ousast.workspace import find_target


@pytest.fixture
def plant(user):
    """Files findings on the board of a tree, as an audit would have."""

    def planter(tree):
        target = find_target(str(tree), user.workspace)
        board = open_board(target)
        boards.append(board)

        def crash(id, file, line, function="parse", data=b"x", log="", callers=()):
            fields = dict.fromkeys(FiledCrash._fields) | {"sanitizers": "address", "epoch": "", "found_by": "fuzzer"}
            entry = FiledCrash(**fields)._replace(
                id=id,
                status=FindingStatus.CONFIRMED,
                kind="heap-buffer-overflow",
                access="WRITE",
                origin=Origin.PROGRAM,
            )
            entry = entry._replace(
                file=file, line=line, function=function, frames=[function, *callers], harness=function
            )
            crashes = Crashes(target, board)
            crashes.save(entry)
            crashes.folder(entry).mkdir(parents=True)
            (crashes.folder(entry) / "input").write_bytes(data)
            (crashes.folder(entry) / "sanitizer.txt").write_text(log)

        def lead(id, file, words):
            found = Lead(id, "sql-injection", "CWE-89", "high", "view", file, 1, 0, words, "facts", 1, "", "")
            cited = (Citation(file, 1, words),)
            Leads(board).save([found._replace(status=LeadStatus.REVIEWED, why=words, citations=cited)])

        return SimpleNamespace(crash=crash, lead=lead)

    boards = []
    yield planter
    for board in boards:
        board.close()
