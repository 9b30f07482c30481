"""`ousast facts`."""

from contextlib import closing

from ousast.cli.options import TargetOption, WorkspaceOption
from ousast.cli.output import print_json
from ousast.source.listing import WholeSurvey, listing
from ousast.workspace import find_target


def facts(*, target: TargetOption = None, workspace: WorkspaceOption = None) -> int:
    """Print the target's files, functions and calls as JSON. The same content gives the same bytes."""
    chosen = find_target(target, workspace)
    with closing(WholeSurvey(chosen)) as index:
        index.refresh()
        print_json(listing(chosen.source, index))
    return 0
