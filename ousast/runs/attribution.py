"""Where a Run's tokens and dollars went: by Task, by model and in all."""

import json
from collections.abc import Iterable
from contextlib import closing
from typing import NotRequired, TypedDict

from ousast.models.ledger import LaunchBill, Ledger
from ousast.models.usage import Bill, total
from ousast.runs.registry import TaskState, find_run
from ousast.runs.task import TaskStatus
from ousast.storage import write_atomically
from ousast.workspace import Workspace


class Figures(TypedDict):
    calls: int
    prompt: int
    cache_hit: int | None
    """A part of `prompt`."""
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
    launch: int
    agent: int | str


class Attribution(TypedDict):
    run: str
    status: str
    """`running`, `killed`, or the reason why the Run stopped."""
    tasks: list[TaskRow]
    models: list[ModelRow]
    total: Figures
    units: NotRequired[list[UnitRow]]


def attribution(workspace: Workspace, run_name: str, *, units: bool = False) -> Attribution:
    """Also written to attribution.json in the Run's folder. `units` adds a row per launch."""
    with find_run(workspace, run_name) as (registry, run), closing(Ledger(workspace, run.id)) as ledger:
        live = run.stop_reason is None and registry.is_live(run.id)
        # A live Run's open calls will be settled; those of a dead one keep their reservations.
        launches = ledger.units(with_unsettled=not live)
        tasks = {task.name: task for task in registry.tasks(run.id)}
        folder = registry.folder(run.id)
    for unit in launches:  # Spend that names no planned Task still has to appear.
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
    write_atomically(folder / "attribution.json", json.dumps(result, indent=2) + "\n")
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
