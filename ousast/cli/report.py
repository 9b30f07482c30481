"""`ousast report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from ousast.board.decisions import Decisions
from ousast.board.schema import open_board
from ousast.cli.options import TargetOption, WorkspaceOption
from ousast.errors import UsageError
from ousast.report.markdown import markdown, markdown_of
from ousast.report.night import Night
from ousast.report.page import page
from ousast.report.sarif import sarif
from ousast.workspace import find_target

_FORMATS = {"html": page, "sarif": sarif, "md": markdown}


def report(
    id: Annotated[str | None, "With --format md: only this finding."] = None,
    *,
    format: Annotated[Literal["html", "sarif", "md"], "A page, SARIF for code scanning, or Markdown."] = "html",
    output: Annotated[Path | None, "The file to write. Default: stdout."] = None,
    target: TargetOption = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Write up what is known about a target. It calls no model, and works while an audit runs."""
    if id is not None and format != "md":
        raise UsageError("Only Markdown is written for a single finding. Add --format md.")
    chosen = find_target(target, workspace)
    board = open_board(chosen)
    Decisions(chosen, board).check()
    night = Night.load(chosen, board)
    text = _FORMATS[format](night) if id is None else markdown_of(night.results.find(id), night.results)
    if output is None:
        sys.stdout.buffer.write(text.encode())
        return 0
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise UsageError(f"{output} cannot be written: {error.strerror}.") from error
    return 0
