"""Reads the ledger to report where one Run's tokens and dollars went, and to list all conversations with models."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple, NotRequired, TypedDict

import orjson

from ousast import formats
from ousast.models.billing import Bill, Tokens, prompt_tokens, total
from ousast.models.ledger import LaunchBill, Ledger, index_file, runs_folder
from ousast.runs.registry import Registry, TaskState, find_run
from ousast.runs.task import TaskStatus
from ousast.storage import write_atomically
from ousast.workspace import Workspace


class Figures(TypedDict):
    calls: int
    prompt: int
    cache_hit: int | None
    """The number of tokens in `prompt` that the provider read from its cache."""
    output: int
    usd: float | None
    estimated: bool


class ModelRow(Figures):
    model: str


class TaskRow(Figures):
    task: str
    model: str | None
    status: str


class UnitRow(TaskRow):
    """A unit row holds the tokens and cost of one conversation with a model."""

    launch: int
    agent: int | str


class Attribution(TypedDict):
    """An attribution divides a Run's spend by Task and by model. `plane status` prints it."""

    run: str
    status: str
    """The status is `running`, `killed`, or the reason why the Run stopped."""
    tasks: list[TaskRow]
    models: list[ModelRow]
    total: Figures
    units: NotRequired[list[UnitRow]]


def attribution(workspace: Workspace, run_name: str, *, units: bool = False) -> Attribution:
    """Return a Run's spending by Task and by model, and save it as attribution.json in the Run's folder.

    With `units`, the result also has a row for each conversation with a model.
    """
    with find_run(workspace, run_name) as (registry, run), closing(Ledger(workspace, run.id)) as ledger:
        live = run.stop_reason is None and registry.is_live(run.id)
        # A live Run's open calls will be settled; those of a dead one keep their reservations.
        launches = ledger.units(with_unsettled=not live)
        tasks = {task.name: task for task in registry.tasks(run.id)}
        folder = registry.folder(run.id)
    for unit in launches:  # A launch may name a Task that was never planned, and its spend must still appear.
        tasks.setdefault(unit.task, TaskState(unit.task, unit.model, TaskStatus.RUNNING))
    result: Attribution = {
        "run": run.id,
        "status": run.stop_reason or ("running" if live else "killed"),
        "tasks": [_task_row(task, launches, live) for task in tasks.values()],
        "models": [
            {"model": model, **_figures(unit for unit in launches if unit.model == model)}
            for model in dict.fromkeys(unit.model for unit in launches)
        ],
        "total": _figures(launches),
    }
    if units:
        result["units"] = [_unit_row(unit, live) for unit in launches]
    write_atomically(
        folder / "attribution.json", orjson.dumps(result, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    )
    return result


def _task_row(task: TaskState, launches: list[LaunchBill], live: bool) -> TaskRow:
    status = TaskStatus.UNFINISHED if task.status is TaskStatus.RUNNING and not live else task.status
    own = (unit for unit in launches if unit.task == task.name)
    return {"task": task.name, "model": task.model, "status": status.value, **_figures(own)}


def _unit_row(unit: LaunchBill, live: bool) -> UnitRow:
    return {
        "task": unit.task,
        "launch": unit.launch,
        "agent": unit.agent,
        "model": unit.model,
        "status": unit.record.outcome if unit.ended else "running" if live else "interrupted",
        **_figures([unit]),
    }


def _figures(units: Iterable[LaunchBill]) -> Figures:
    return figures(total(unit.bill for unit in units))


def figures(bill: Bill) -> Figures:
    return {
        "calls": bill.calls,
        "prompt": bill.prompt,
        "cache_hit": bill.tokens.cached_input,
        "output": bill.tokens.output,
        "usd": bill.usd,
        "estimated": bill.estimated,
    }


class Row(NamedTuple):
    """A row is one conversation with a model, as logs/index.jsonl records it."""

    run: str
    task: str
    agent: str
    model: str
    card: str | None
    findings: tuple[str, ...]
    testcases: int
    continued: bool
    bill: Bill


class Launches(NamedTuple):
    rows: list[Row]
    unreadable: int
    """The number of lines in logs/index.jsonl that cannot be read, such as a line that a kill cut short."""


def past_launches(workspace: Workspace) -> Launches:
    """Return every conversation with a model in any of the workspace's Runs."""
    index, rows, unreadable = index_file(workspace), [], 0
    if index.exists():
        with index.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in filter(str.strip, lines):
                try:
                    fields = json.loads(line)  # orjson refuses lone surrogates, which would lose a row's spend.
                    formats.refuse_newer(index, fields.get("format"), formats.LEDGER_ROW)
                    rows.append(_row(fields))
                except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                    unreadable += 1
    return Launches([*rows, *map(_row, _still_open(workspace))], unreadable)


def _still_open(workspace: Workspace) -> Iterator[Mapping[str, Any]]:
    """Yield a ledger row for each unfinished conversation of a running or killed Run, since those cost money too."""
    if not runs_folder(workspace).is_dir():
        return
    with closing(Registry(workspace)) as registry:
        for run in (run for run in registry.runs() if run.may_lack_rows):
            with closing(Ledger(workspace, run.id)) as ledger:
                yield from ledger.open_rows()


def _row(fields: Mapping[str, Any]) -> Row:
    counts = map(fields["tokens"].get, Tokens._fields)
    fresh, cached, written, output, reasoning = [None if count is None else int(count) for count in counts]
    tokens = Tokens(fresh or 0, cached, written, output or 0, reasoning)
    usd, saved = [None if money is None else float(money) for money in map(fields.get, ("usd", "cache_saved_usd"))]
    is_inexact = bool(fields.get("estimated")) or fresh is None or output is None
    return Row(
        run=str(fields["run"]),
        task=str(fields["task"]),
        agent=str(fields["agent"]),
        model=str(fields["model"]),
        card=str(fields["card"]) if fields.get("card") else None,
        findings=tuple(map(str, fields.get("findings") or ())),
        testcases=int(fields.get("testcases") or 0),
        continued=bool(fields.get("continued")),
        bill=Bill(int(fields["calls"]), prompt_tokens(tokens), tokens, usd, is_inexact, None if usd is None else saved),
    )
