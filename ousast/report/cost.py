"""Adds up a workspace's spend by run, model, stage and finding, and warns when agents seem to waste tokens."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from statistics import fmean
from typing import TypedDict

from ousast.board import open_board
from ousast.errors import UsageError
from ousast.findings.leads import Leads
from ousast.models.billing import Bill, total
from ousast.models.jobs import PASSES, ModelJob
from ousast.report.table import ESTIMATED, FIGURES, aligned, cells, dollars
from ousast.runs.attribution import Figures, Row, figures, past_launches
from ousast.source.leads.lead import LeadStatus
from ousast.workspace import Workspace

NO_FINDING = "(none)"

_FEWEST_LAUNCHES = 4
_CACHED_RISE, _OUTPUT_RISE = 2.0, 1.25
_NOTABLE_CACHED = 20_000
_ESSAY_TOKENS = 5_000


class CostLine(Figures):
    name: str
    cache_saved_usd: float | None


class Cost(TypedDict):
    runs: list[CostLine]
    models: list[CostLine]
    stages: list[CostLine]
    findings: list[CostLine]
    total: CostLine
    warnings: list[str]


def cost(workspace: Workspace, run: str | None) -> Cost:
    rows, unreadable = past_launches(workspace)
    rows = _without_outvoted(rows, workspace)
    found_on = {row.card: row.findings for row in reversed(rows) if row.card and row.findings}
    if run:
        wanted = max((row.run for row in rows), default="") if run == "latest" else run
        if not (rows := [row for row in rows if row.run == wanted]):
            raise UsageError(f"The ledger in {workspace.logs} has no launch of the run `{run}`.")
    runs = _grouped(rows, lambda row: row.run)
    warnings = [f"Run {name}: {sign}" for name, launches in runs.items() for sign in _signs_of_waste(launches)]
    if unreadable:
        warnings.append(f"{unreadable:,} lines of index.jsonl cannot be read, and what they spent is missing here.")
    return {
        "runs": _lines(runs),
        "models": _lines(_grouped(rows, lambda row: row.model)),
        "stages": _lines(_grouped(rows, lambda row: row.task)),
        "findings": [_line(name, bills) for name, bills in _by_finding(rows, found_on).items()],
        "total": _line("total", [row.bill for row in rows]),
        "warnings": warnings,
    }


def _without_outvoted(rows: list[Row], workspace: Workspace) -> list[Row]:
    """Return the ledger's rows, with a review's rows crediting only the leads that ended up as findings.

    One conversation may vote that a lead is a bug and then be outvoted by the others.
    """
    agreed = set()
    for target in workspace.targets().values():
        with closing(open_board(target)) as board:
            agreed |= {lead.id for lead in Leads(board).all(LeadStatus.REVIEWED, LeadStatus.FIXED)}
    return [
        row._replace(findings=tuple(filter(agreed.__contains__, row.findings)))
        if row.findings and row.task in PASSES
        else row
        for row in rows
    ]


def _by_finding(rows: Sequence[Row], found_on: Mapping[str, tuple[str, ...]]) -> dict[str, list[Bill]]:
    """Return the bills of the conversations that led to each finding, including failed attempts at the same card.

    A conversation that gave several findings has its bill split evenly between them.
    """
    bills = defaultdict(list)
    for row in rows:
        names = row.findings or found_on.get(row.card or "") or (NO_FINDING,)
        for place, name in enumerate(names):
            bills[name].append(row.bill.share(place, len(names)) if names[1:] else row.bill)
    return bills


def _grouped(rows: Iterable[Row], name: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[name(row)].append(row)
    return groups


def _lines(groups: dict[str, list[Row]]) -> list[CostLine]:
    return [_line(name, [row.bill for row in rows]) for name, rows in groups.items()]


def _line(name: str, bills: Sequence[Bill]) -> CostLine:
    bill = total(bills)
    return {"name": name, **figures(bill), "cache_saved_usd": bill.saved}


def _signs_of_waste(rows: Sequence[Row]) -> Iterator[str]:
    """Yield warnings if one run's agents seem to waste tokens.

    Conversations with estimated token counts are left out, since such an estimate is mostly output tokens.
    """
    sessions = [row for row in rows if row.task == ModelJob.AGENTS and row.bill.calls and not row.bill.estimated]
    if len(sessions) >= _FEWEST_LAUNCHES:
        halves = sessions[: len(sessions) // 2], sessions[len(sessions) // 2 :]
        cached = [fmean(row.bill.tokens.cached_input or 0 for row in half) for half in halves]
        output = [fmean(row.bill.tokens.output for row in half) for half in halves]
        if cached[1] >= max(_NOTABLE_CACHED, _CACHED_RISE * cached[0]) and output[1] <= _OUTPUT_RISE * output[0]:
            yield (
                f"cached input rose from {cached[0]:,.0f} to {cached[1]:,.0f} tokens a launch, and output did not"
                " follow. Agents are carrying source or logs that they do not use."
            )
    written, testcases = sum(row.bill.tokens.output for row in sessions), sum(row.testcases for row in sessions)
    if written > _ESSAY_TOKENS * max(testcases, 1):
        yield f"{written:,} output tokens gave {testcases:,} testcases. The model writes much and tries little."


def cost_text(cost: Cost) -> Iterator[str]:
    sections = {"run": cost["runs"], "model": cost["models"], "stage": cost["stages"], "finding": cost["findings"]}
    rows: list[list[str]] = []
    for title, lines in sections.items():
        rows += [[f"By {title}", *FIGURES, "cache_saved"], *(_row(line, "  ") for line in lines)]
        rows.append([""] * len(rows[0]))
    yield from aligned([*rows, _row(cost["total"], "")], labels=1) if cost["runs"] else ["No model has been called."]
    if cost["total"]["estimated"]:
        yield f"\n{ESTIMATED}"
    yield from (f"\nWarning: {warning}" for warning in cost["warnings"])


def _row(line: CostLine, indent: str) -> list[str]:
    return [indent + line["name"], *cells(line), dollars(line["cache_saved_usd"], "~" if line["estimated"] else "")]
