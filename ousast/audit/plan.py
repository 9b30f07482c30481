"""Decides which Tasks an audit has, and in what order they run."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ousast.audit.languages import TreeLanguages
from ousast.errors import UsageError
from ousast.learn.scoring import Scorer
from ousast.models.jobs import PASSES, ModelJob
from ousast.runners.harness import NATIVE
from ousast.source.leads.sarif import runs_in
from ousast.workspace import Target

FACTS, BUILD, FUZZ, CANDIDATES, PROVE = "facts", "build", "fuzz", "candidates", "prove"


class Order(NamedTuple):
    needs: str | None = None
    """The Task without which this one cannot run."""
    after: tuple[str, ...] = ()
    """The Tasks that this one also waits for, if the Run has them."""
    follows: tuple[str, ...] = ()
    """The Tasks that run at the same time as this one, and whose output it works on as it arrives."""


_SCREENED = (PROVE, ModelJob.TRIAGE, ModelJob.SCORE)
ORDERS: dict[str, Order] = {
    FACTS: Order(),
    CANDIDATES: Order(FACTS),
    PROVE: Order(CANDIDATES),
    BUILD: Order(FACTS),
    ModelJob.RECIPE: Order(BUILD),
    FUZZ: Order(BUILD, (ModelJob.RECIPE,)),
    ModelJob.AGENTS: Order(BUILD, (ModelJob.RECIPE, CANDIDATES)),
    ModelJob.VERIFY: Order(BUILD, (ModelJob.RECIPE,), (FUZZ, ModelJob.AGENTS)),
    ModelJob.TRIAGE: Order(CANDIDATES, (PROVE,)),
    ModelJob.SCORE: Order(CANDIDATES, (PROVE, ModelJob.TRIAGE)),
    ModelJob.HUNT_A: Order(CANDIDATES, _SCREENED),
    ModelJob.HUNT_B: Order(CANDIDATES, _SCREENED, (ModelJob.HUNT_A,)),
    ModelJob.HUNT_C: Order(CANDIDATES, _SCREENED, (ModelJob.HUNT_A, ModelJob.HUNT_B)),
}


class Plan(NamedTuple):
    tasks: Mapping[str, tuple[str, ...]]
    """The name of each Task, with any Tasks that it must wait for besides those that `ORDERS` gives."""
    wall: float
    since: str | None = None
    sarif: tuple[Path, ...] = ()
    file: Path | None = None
    """The Run file that the plan was read from, if any."""
    scorer: Scorer | None = None
    """The scorer from `ousast learn`, with which the Task `score` decides the order in which leads are reviewed."""

    def after(self, task: str) -> tuple[str, ...]:
        order = ORDERS[task]
        standard = (name for name in (order.needs, *order.after) if name and name in self.tasks)
        return tuple(dict.fromkeys([*standard, *self.tasks[task]]))

    def follows(self, task: str) -> tuple[str, ...]:
        return tuple(name for name in ORDERS[task].follows if name in self.tasks)

    def without(self, unwanted: Collection[str]) -> "Plan":
        return self._replace(tasks={name: after for name, after in self.tasks.items() if name not in unwanted})

    @property
    def jobs(self) -> list[ModelJob]:
        return [ModelJob(name) for name in self.tasks if name in tuple(ModelJob)]


def standard_tasks(
    target: Target, *, has_sarif: bool, uses_a_model: bool, insists_on_agents: bool
) -> dict[str, tuple[str, ...]]:
    """Return every Task that this tree has a use for."""
    languages = TreeLanguages(target)
    roots = {CANDIDATES} if languages.traced_files or has_sarif else set()
    # A tree with no code that we know goes to the build too, which says what it lacks.
    if languages.has_c or (languages.main == NATIVE and not roots):
        roots.add(BUILD)
    tasks: dict[str, tuple[str, ...]] = {
        name: () for name, order in ORDERS.items() if name == FACTS or {name, order.needs} & roots
    }
    others = languages.others(insists=insists_on_agents)
    if (others and uses_a_model) or any(map(languages.has_free_work, others)):
        tasks.setdefault(BUILD, ())
    if any(map(languages.can_fuzz, others)):
        tasks.setdefault(FUZZ, ())
    if others and uses_a_model:
        # Agents that have no C to work on wait for the hunts, whose findings they try to prove.
        tasks.setdefault(ModelJob.AGENTS, tuple(job for job in PASSES if job in tasks))
    return tasks


def sarif_files(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Return the SARIF files at these paths, looking inside folders.

    Each is parsed now so that errors show early, except a pipe, which can be read only once.
    """
    files: list[Path] = []
    for path in paths:
        found = sorted(path.glob("*.sarif*")) if os.path.isdir(path) else [path]
        if not (found and os.path.exists(path)):
            raise UsageError(f"{path} is neither a SARIF file nor a folder that holds one.")
        files += found
    for file in files:
        if not file.is_fifo():
            runs_in(file)
    return tuple(files)
