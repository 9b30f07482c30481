"""Describes a Run as a TOML file. Every audit writes such a file, and `plane run` reads it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ousast.agents.backends import selection
from ousast.agents.model_plan import ModelPlan
from ousast.audit.plan import CANDIDATES, ORDERS, Plan, sarif_files
from ousast.cards.strategy import strategy_named
from ousast.models.billing import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import TIERS, ModelJob
from ousast.models.routing import Assignment, capped, serving, strong_name
from ousast.runs.limits import DEFAULT_AGENTS, DEFAULT_WALL, check_agents, seconds
from ousast.runs.task import check_order
from ousast.settings.table import Table, suggestion, toml_lines
from ousast.workspace import Target

_SETTINGS = ("target", "settings", "wall", "model", "backend", "agents", "iterations", "strategy", "since", "sarif")
_TASK_SETTINGS = ("after", "model", "budget")


class RunFile(NamedTuple):
    path: Path
    root: Table

    @classmethod
    def read(cls, path: Path) -> "RunFile":
        root = Table.read(path)
        root.allow((*_SETTINGS, "budget", "tasks"))
        return cls(path.resolve(), root)

    @property
    def target(self) -> str | None:
        """The target that the file names. A relative path starts from the file's own folder."""
        named = self.root.get("target", str)
        if named and (os.path.isdir(self._beside(named)) or ("/" in named and ":" not in named)):
            return str(self._beside(named))
        return named

    @property
    def settings(self) -> Path | None:
        named = self.root.get("settings", str)
        return self._beside(named) if named else None

    @property
    def ceiling(self) -> Ceiling:
        return Ceiling.read(self.root.table("budget"))

    def plan(self) -> Plan:
        """Return the Tasks and their order, or raise an error that names the setting at fault."""
        root, tasks = self.root, self.root.table("tasks")
        if not tasks.values:
            raise root.error("tasks", "is missing. Name each Task in a table such as [tasks.facts].")
        for name in tasks.values:
            if name not in ORDERS:
                raise tasks.error(name, f"is not a task. {suggestion(name, ORDERS)}")
            tasks.table(name).allow(_TASK_SETTINGS)
            if (needed := ORDERS[name].needs) and needed not in tasks.values:
                raise tasks.error(name, f"needs the task `{needed}`. Add [tasks.{needed}].")
            for other in tasks.table(name).texts("after"):
                if other not in tasks.values:
                    hint = suggestion(other, tasks.values)
                    raise tasks.table(name).error("after", f"names `{other}`, which is not a task of this run. {hint}")
        if root.texts("sarif") and CANDIDATES not in tasks.values:
            raise root.error("sarif", f"is read by the task `{CANDIDATES}`. Add [tasks.{CANDIDATES}].")
        with root.blaming("wall"):
            wall = seconds(str(root.values.get("wall", DEFAULT_WALL)))
        with root.blaming("sarif"):
            sarif = sarif_files(map(self._beside, root.texts("sarif")))
        waits = {name: tasks.table(name).texts("after") for name in tasks.values}
        plan = Plan(waits, wall, root.get("since", str), sarif, self.path)
        with root.blaming("tasks"):
            check_order({name: plan.after(name) + plan.follows(name) for name in plan.tasks})
        return plan

    def model_plan(self, plan: Plan, config: Config, tree: Path, say: Callable[[str], None]) -> ModelPlan | None:
        """Return the model and the budget of each Task that calls a model, or None if no Task does."""
        root = self.root
        tables = {name: root.table("tasks").table(name) for name in plan.tasks}
        for name, table in tables.items():
            if name not in plan.jobs and ("model" in table.values or any(Ceiling.read(table.table("budget")))):
                raise root.table("tasks").error(name, "calls no model, so it takes none, and its budget is zero.")
        agents = root.require("agents", int) if "agents" in root.values else DEFAULT_AGENTS
        with root.blaming("agents"):
            check_agents(agents, None)
        with root.blaming("iterations"):
            check_agents(agents, iterations := root.get("iterations", int))
        with root.blaming("strategy"):
            strategy = strategy_named(root.get("strategy", str))
        ceiling, backend = self.ceiling, root.get("backend", str)
        if not plan.jobs:
            return None
        with root.blaming("backend"):
            clis = selection.choose(backend, tree, allow_own_tools=False, say=say) if backend else []
        tasks: dict[str, Assignment] = {}
        for job in plan.jobs:
            own = Ceiling.read(tables[job].table("budget")) if "budget" in tables[job].values else None
            with (tables[job] if "model" in tables[job].values else root).blaming("model"):
                assignment = self._assignment(job, tables[job], config, clis)
            tasks[job] = assignment._replace(ceiling=own or config.budgets.get(job, Ceiling()))
        return ModelPlan(capped(config, tasks, ceiling), agents, iterations, strategy=strategy)

    def _assignment(self, job: ModelJob, table: Table, config: Config, clis: list[str]) -> Assignment:
        own, common = table.get("model", str), self.root.get("model", str)
        if clis:
            return selection.route_to_clis(config, clis, own or common, Ceiling(tokens=0), [job]).tasks[job]
        if own:
            return Assignment(config.resolve(strong_name(config, own)))
        if common:
            return Assignment(config.resolve(serving(config, common, TIERS[job])))
        raise self.root.table("tasks").error(job, "calls a model. Give it a `model`, or give the Run one.")

    def _beside(self, path: str) -> Path:
        return self.path.parent / os.path.expanduser(path)


def as_toml(target: Target, plan: Plan, model_plan: ModelPlan | None) -> str:
    return "".join(f"{line}\n" for line in _lines(target, plan, model_plan))


def _lines(target: Target, plan: Plan, model_plan: ModelPlan | None) -> Iterator[str]:
    yield "# What this run was asked to do. `ousast plane run` takes this file, or a changed copy of it."
    sarif = [str(path.resolve()) for path in plan.sarif]
    yield from _settings(target=str(target.source), wall=f"{plan.wall:f}".rstrip("0").rstrip(".") + "s")
    yield from _settings(settings=str(target.settings.path) if target.settings else None)
    yield from _settings(since=plan.since, sarif=sarif or None)
    if model_plan:
        backend = ",".join(dict.fromkeys(model.cli for model in model_plan.routes.models if model.cli)) or None
        yield from _settings(backend=backend, agents=model_plan.agents, iterations=model_plan.iterations)
        yield from _settings(strategy=model_plan.strategy, budget=_axes(model_plan.routes.ceiling))
    for name in plan.tasks:
        yield f"\n[tasks.{name}]"
        yield from _settings(after=list(plan.after(name)) or None)
        if assignment := model_plan and model_plan.routes.tasks.get(name):
            model = assignment.model
            is_named = not (model.cli and (assignment.alternates or not model.id))
            yield from _settings(model=model.name if is_named else None, budget=_axes(assignment.ceiling))


def _settings(**values: object) -> list[str]:
    return toml_lines(values)


def _axes(ceiling: Ceiling) -> dict[str, float] | None:
    """Return the limits that a ceiling sets, or None if it sets none."""
    return {axis: most for axis, most in ceiling._asdict().items() if most is not None} or None
