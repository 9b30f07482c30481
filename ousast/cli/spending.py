"""`ousast cost` and `ousast plane status`, which show what runs have spent."""

from typing import Annotated

from ousast.cli.options import JsonOption, WorkspaceOption
from ousast.cli.output import show
from ousast.report.table import attribution_text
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
    from ousast.report import cost as spend  # This import would slow the start of `plane status`.

    result = spend.cost(find_workspace(workspace), run)
    show(lambda: result, lambda: spend.cost_text(result), json=json)
    return 0


def status(
    run: Annotated[str, "The id of a run, or `latest`."] = "latest",
    *,
    units: Annotated[bool, "Add a row for each conversation with a model."] = False,
    json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> int:
    """Show where a run's tokens and dollars went, even while it runs."""
    result = attribution(find_workspace(workspace), run, units=units)
    show(lambda: result, lambda: [attribution_text(result)], json=json)
    return 0
