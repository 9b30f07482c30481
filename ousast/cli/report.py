"""`ousast report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from ousast.board import open_board
from ousast.cli.options import SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.targets import target_to_show
from ousast.errors import UsageError
from ousast.findings.decisions import Decisions
from ousast.report.journal import Journal, LatestRun
from ousast.report.markdown import markdown, markdown_of
from ousast.report.page import page
from ousast.report.sarif import sarif
from ousast.runs.registry import find_run
from ousast.workspace import find_target, find_workspace

_FORMATS = {"html": page, "sarif": sarif, "md": markdown}


def report(
    id: Annotated[str | None, "With --format md, write only the finding with this id."] = None,
    *,
    format: Annotated[Literal["html", "sarif", "md"], "A page, SARIF for code scanning, or Markdown."] = "html",
    output: Annotated[Path | None, "The file to write. Default: stdout."] = None,
    run: Annotated[str | None, "An earlier run, by the id that its summary gave. Default: the latest audit."] = None,
    target: TargetOption = None,
    settings: SettingsOption = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Write a report in HTML, SARIF or Markdown.

    It calls no model, and works while an audit runs.
    """
    if id is not None and format != "md":
        raise UsageError("Only Markdown is written for a single finding. Add --format md.")
    audited = None
    if run:
        run, audited = _run_and_its_target(run, target, workspace)
    chosen = target_to_show(target or audited, workspace, settings)
    if audited not in (None, chosen.name):
        raise UsageError(f"The run {run} was an audit of `{audited}`, not of `{chosen.name}`.")
    board = open_board(chosen)
    Decisions(chosen, board).check()
    audit = LatestRun.load(chosen, board, run)
    text = _FORMATS[format](audit) if id is None else markdown_of(audit.results.with_id(id), audit.results)
    if output is None:
        sys.stdout.buffer.write(text.encode())
        return 0
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise UsageError(f"{output} cannot be written: {error.strerror}.") from error
    return 0


def _run_and_its_target(name: str, target: str | None, chosen: Path | None) -> tuple[str, str | None]:
    """Return the run's id and its target's name. The name is None if the journal is too old to hold it."""
    workspace = find_target(target, chosen).workspace if target else find_workspace(chosen)
    with find_run(workspace, name) as (registry, run):
        if not (journal := Journal.load(registry.folder(run.id))):
            raise UsageError(f"The run {run.id} kept no journal. `ousast plane status {run.id}` shows its bill.")
    return run.id, journal.target
