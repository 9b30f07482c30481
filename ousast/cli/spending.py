"""`ousast cost` and `ousast plane status`, which show what runs have spent."""

from typing import Annotated

from ousast.cli.options import JsonOption, WorkspaceOption
from ousast.cli.output import show
from ousast.report.attribution import render
from ousast.runs.attribution import attribution
from ousast.workspace import find_workspace


def cost(
    run: Annotated[str | None, "The id of a run, or `latest`. Default: every run."] = None,
    *,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Show the spend by run, model, stage and finding.

    It also shows what caching saved. No model is called.
    """
    # These imports would slow the start of `plane status`.
    from ousast.report.cost import cost_text
    from ousast.runs import cost as spend

    result = spend.cost(find_workspace(workspace), run)
    show(lambda: result, lambda: cost_text(result), json=json)
    return 0


def status(
    run: Annotated[str, "The id of a run, or `latest`."] = "latest",
    *,
    units: Annotated[bool, "Add a row for each launch of a model."] = False,
    json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> int:
    """Show where a run's tokens and dollars went, even while it runs."""
    result = attribution(find_workspace(workspace), run, units=units)
    show(lambda: result, lambda: [render(result)], json=json)
    return 0
