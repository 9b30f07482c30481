"""`ousast cost`."""

from typing import Annotated

from ousast.cli.options import JsonOption, WorkspaceOption
from ousast.cli.output import show
from ousast.report.cost import cost_text
from ousast.runs import cost as spend
from ousast.workspace import find_workspace


def cost(
    run: Annotated[str | None, "The id of a run, or `latest`. Default: all of them."] = None,
    *,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Show the spend by run, model, stage and finding, and what caching saved. No model is called."""
    result = spend.cost(find_workspace(workspace), run)
    show(lambda: result, lambda: cost_text(result), json=json)
    return 0
