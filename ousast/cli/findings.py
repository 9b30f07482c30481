"""`ousast findings`, `accept` and `dismiss`."""

from pathlib import Path
from typing import Annotated

from ousast.board.decisions import Decision, Decisions
from ousast.board.results import Results
from ousast.board.schema import open_board
from ousast.cli.options import JsonOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines, show
from ousast.errors import UsageError
from ousast.report.findings import findings_text
from ousast.workspace import find_target

Id = Annotated[str, "Of a finding or a lead, as `findings` lists it. Its start will do."]

_LONGEST_WHY = 1000


def findings(
    id: Annotated[str | None, "Show this one in full. The start of its id will do."] = None,
    *,
    target: TargetOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """List the findings, the leads that await review, the rejected crashes, and what is fixed or dismissed."""
    chosen = find_target(target, workspace)
    board = open_board(chosen)
    Decisions(chosen, board).check()
    results = Results(chosen, board)
    if id is not None:
        from ousast.report.detail import detail  # The list has no time for its imports.

        item = results.find(id)
        show(lambda: results.describe(item), lambda: detail(item, results), json=json)
    elif json:
        print_json(results.as_json())
    else:
        print_lines([*findings_text(results, in_full=True), f"\nEach crash has a folder under {chosen.folder}."])
    return 0


def accept(
    id: Id,
    *,
    why: Annotated[str, "What makes it a bug."] = "",
    target: TargetOption = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Say that a finding or a lead is a bug. It stays a finding, with no further review, until its code changes."""
    return _decide(id, True, why, target, workspace)


def dismiss(
    id: Id,
    *,
    why: Annotated[str, "What makes it harmless."],
    target: TargetOption = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Say that a finding or a lead is no bug. It is set aside until its code changes."""
    if not why.strip():
        raise UsageError("Say in --why what makes it harmless.")
    return _decide(id, False, why, target, workspace)


def _decide(wanted: str, accepted: bool, why: str, target: str | None, workspace: Path | None) -> int:
    if len(why) > _LONGEST_WHY:
        raise UsageError(f"--why may have at most {_LONGEST_WHY} characters.")
    chosen = find_target(target, workspace)
    board = open_board(chosen)
    item = Results(chosen, board).find(wanted)
    words = " ".join(why.encode(errors="replace").decode().split())
    decision = Decision(item.id, accepted, words, item.kind, item.cwe, item.file or "", item.function)
    Decisions(chosen, board).make(decision, item.line or 1)
    print_lines([f"{'Accepted' if accepted else 'Dismissed'} {item.id}, {item.title}, until that code changes."])
    return 0
