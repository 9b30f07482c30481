"""`ousast findings`."""

from ousast.board.crashes import Crashes
from ousast.board.schema import open_board
from ousast.cli.options import JsonOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines
from ousast.report.findings import findings_text
from ousast.workspace import find_target


def findings(*, target: TargetOption = None, workspace: WorkspaceOption = None, json: JsonOption = False) -> int:
    """List the findings, the rejected crashes, and those that are fixed."""
    chosen = find_target(target, workspace)
    crashes = Crashes(chosen, open_board(chosen))
    if json:
        print_json(crashes.listing())
    else:
        print_lines([*findings_text(crashes, every_rejection=True), f"\nEach has a folder under {chosen.folder}."])
    return 0
