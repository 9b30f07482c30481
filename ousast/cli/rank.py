"""`ousast rank`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from ousast.cards.unreached import unreached
from ousast.cli.options import JsonOption, SandboxOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines
from ousast.cli.targets import target_to_run
from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source.caps import harmless
from ousast.source.ranking import Ranked, Ranking
from ousast.source.survey import Survey


def rank(
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    top: Annotated[int, "How many functions to show; 0 shows all."] = 20,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """List the functions that deserve attention first, with the reasons."""
    if top < 0:
        raise UsageError("--top cannot be negative. Give 0 to see every function.")
    chosen = target_to_run(target, workspace, settings)
    jobs = Sandbox(chosen.folder / "jobs", isolated=sandbox != "none")
    with closing(Survey(chosen)) as index:
        index.refresh()
        ranking = Ranking(chosen, index, jobs)
        shares = unreached(chosen, index, ranking, jobs)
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
        count = f"Functions: {len(shown)} shown, {left_off} left off." + " --top 0 shows all." * bool(left_off)
        print_lines([*(harmless(line) for row in shown for line in _lines(row)), count, *notes])
    return 0


def _record(row: Ranked) -> dict[str, object]:
    return row.function._asdict() | {"score": row.score, "reasons": [reason._asdict() for reason in row.reasons]}


def _lines(row: Ranked) -> Iterator[str]:
    yield f"{row.score:6.1f}  {row.function.name}  {row.function.file}:{row.function.first_line}"
    yield from (f"{reason.points:+14.1f}  {reason.text}" for reason in row.reasons)
