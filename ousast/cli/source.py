"""`ousast facts` and `ousast rank`, which show what ousast has read from the source."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from ousast.cli.options import JsonOption, SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines
from ousast.source.c.reader import CFacts
from ousast.source.index import Index
from ousast.source.tools.overview import listing
from ousast.text import harmless
from ousast.workspace import find_target

if TYPE_CHECKING:
    from ousast.source.ranking import Ranked


def facts(*, target: TargetOption = None, workspace: WorkspaceOption = None) -> int:
    """Print the target's files, functions and calls as JSON.

    The same source always gives the same bytes.
    """
    chosen = find_target(target, workspace)
    with closing(Index(chosen)) as index:
        index.refresh()
        print_json(listing(chosen.source, index))
    return 0


def rank(
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    top: Annotated[int, "How many functions to show, or 0 for all."] = 20,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """List the riskiest functions first, with the reasons."""
    # These imports would slow the start of `facts`.
    from ousast.cards.frontier import unreached
    from ousast.cli.targets import sandbox_for, target_to_run
    from ousast.source.ranking import Ranking

    chosen = target_to_run(target, workspace, settings)
    jobs = sandbox_for(chosen, sandbox)
    with closing(CFacts(chosen)) as index:
        index.refresh()
        ranking = Ranking(chosen, index, jobs)
        shares = unreached(chosen, index, jobs)
        rows = ranking.best_first(shares)
        refused = sum(bool(file.refusal) for file in index.files())
    gaps = {
        "Past fixes": ranking.history_gap,
        "Coverage": "" if shares else "no audit has measured this source",
        "Source files": f"{refused} could not be parsed, and `ousast facts` says why" if refused else "",
    }
    notes = [f"{subject}: {gap}." for subject, gap in gaps.items() if gap]
    shown = rows[: top or None]
    left_off = len(rows) - len(shown)
    if json:
        print_json({"functions": list(map(_record, shown)), "left_off": left_off, "notes": notes})
    else:
        count = f"Functions: {len(shown)} shown, {left_off} left off." + (" --top 0 shows all." if left_off else "")
        print_lines([*(harmless(line) for row in shown for line in _lines(row)), count, *notes])
    return 0


def _record(row: "Ranked") -> dict[str, object]:
    return row.function._asdict() | {"score": row.score, "reasons": [reason._asdict() for reason in row.reasons]}


def _lines(row: "Ranked") -> Iterator[str]:
    yield f"{row.score:6.1f}  {row.function.name}  {row.function.file}:{row.function.first_line}"
    yield from (f"{reason.points:+14.1f}  {reason.text}" for reason in row.reasons)
