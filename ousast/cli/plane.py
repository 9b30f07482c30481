"""`ousast plane`: look into Runs."""

from typing import Annotated

from ousast.cli.options import WorkspaceOption
from ousast.cli.output import show
from ousast.report.attribution import render
from ousast.runs.attribution import attribution
from ousast.workspace import find_workspace


def status(
    run: Annotated[str, "The id of a run, or `latest`."] = "latest",
    *,
    units: Annotated[bool, "Add a row for each launch."] = False,
    json: Annotated[bool, "Print JSON."] = False,
    workspace: WorkspaceOption = None,
) -> int:
    """Show where a run's tokens and dollars went, also while it runs."""
    result = attribution(find_workspace(workspace), run, units=units)
    show(lambda: result, lambda: [render(result)], json=json)
    return 0
