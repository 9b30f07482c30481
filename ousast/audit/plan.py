"""Which Tasks a Run has, and in what order."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.models.jobs import ModelJob
from ousast.runners.testcases.detection import is_known_as_c
from ousast.settings.target import load_settings
from ousast.source import tree
from ousast.source.leads.sarif import runs_in
from ousast.source.polyglot.files import is_code, is_foreign, language_of
from ousast.workspace import Target

FACTS, BUILD, FUZZ, CANDIDATES, PROVE = "facts", "build", "fuzz", "candidates", "prove"


class Order(NamedTuple):
    needs: str | None = None
    """It cannot run without this Task."""
    after: tuple[str, ...] = ()
    """It also waits for these, if the Run has them."""
    follows: tuple[str, ...] = ()
    """It runs beside these, on what they produce."""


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
    """Each with the Tasks that it waits for beyond those that it must."""
    wall: float
    since: str | None = None
    sarif: tuple[Path, ...] = ()
    file: Path | None = None
    """The Run file that it was read from."""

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


def tasks_for(target: Target, *, has_sarif: bool) -> dict[str, tuple[str, ...]]:
    """All that this tree has a use for. One that has no code we know goes to the build, which says what it lacks."""
    settings = load_settings(target)
    code = (path for path, _ in tree.walk(target.source, skips=is_foreign) if is_code(path))
    paths = [path for path in code if not settings.excludes(path)]
    own = [path for path in paths if not (tree.is_test(path) or tree.is_vendored(path))] or paths
    others = sum(language_of(path) is not None for path in own)
    has_c = (
        any(path.endswith(tree.SOURCES + tree.HEADERS) for path in own)
        # A tree of fuzz drivers or examples is C too, even if a script lies beside them.
        or sum(path.endswith(tree.SOURCES) for path in paths) >= others > 0
        or is_known_as_c(target, settings)
    )
    roots = {BUILD} if has_c or not (others or has_sarif) else set()
    roots |= {CANDIDATES} if others or has_sarif else set()
    return {name: () for name, order in ORDERS.items() if name == FACTS or {name, order.needs} & roots}


def sarif_files(paths: Iterable[Path]) -> tuple[Path, ...]:
    """A folder stands for the SARIF files in it. Each is checked before a Run starts, but a pipe can be read once."""
    files: list[Path] = []
    for path in paths:
        found = sorted(path.glob("*.sarif*")) if os.path.isdir(path) else [path] * os.path.exists(path)
        if not found:
            raise UsageError(f"{path} is neither a SARIF file nor a folder that holds one.")
        files += found
    for file in files:
        if not file.is_fifo():
            runs_in(file)
    return tuple(files)
