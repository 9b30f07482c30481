"""Decides which Tasks an audit has, in what order they run, and which runners they work on."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.models.jobs import PASSES, ModelJob
from ousast.runners import registry
from ousast.runners.runner import NATIVE
from ousast.runners.testcases.language import language_named
from ousast.settings.target import TargetSettings, load_settings
from ousast.source import tree
from ousast.source.leads.sarif import runs_in
from ousast.source.polyglot.files import is_code, is_foreign, language_of
from ousast.workspace import Target

FACTS, BUILD, FUZZ, CANDIDATES, PROVE = "facts", "build", "fuzz", "candidates", "prove"


class Order(NamedTuple):
    needs: str | None = None
    """The Task without which this one cannot run."""
    after: tuple[str, ...] = ()
    """The Tasks that this one also waits for, if the Run has them."""
    follows: tuple[str, ...] = ()
    """The Tasks that this one runs beside, working on what they produce."""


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
    """The name of each Task, with any Tasks that it waits for beyond the standard ones."""
    wall: float
    since: str | None = None
    sarif: tuple[Path, ...] = ()
    file: Path | None = None
    """The Run file that the plan was read from, if any."""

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
    target: Target, *, has_sarif: bool, uses_a_model: bool = True, insists_on_agents: bool = False
) -> dict[str, tuple[str, ...]]:
    """Return every Task that this tree has a use for.

    In Python and Node the hunts do the proving, so agents work there only if the user insists or gives a [runner].
    """
    settings = load_settings(target)
    census = _census(target, settings)
    roots = {CANDIDATES} if census.other_files or has_sarif else set()
    main = registry.main_runner(target, settings)
    # A tree with no code that we know goes to the build too, which says what it lacks.
    if _gets_native(main, census, target, settings) and (census.has_c or not roots):
        roots.add(BUILD)
    tasks: dict[str, tuple[str, ...]] = {
        name: () for name, order in ORDERS.items() if name == FACTS or {name, order.needs} & roots
    }
    languages = _other_languages(main, target, settings)
    if main != NATIVE and (insists_on_agents or _is_worth_running(main, target, settings)):
        languages.append(main)
    added: dict[str, tuple[str, ...]] = {}
    if any(can_fuzz(name, target, settings) for name in languages):
        added[FUZZ] = ()
    if languages and uses_a_model:
        added[ModelJob.AGENTS] = tuple(job for job in PASSES if job in tasks)
    # A build alone checks again what probes have filed, and tells the user if a [runner] does not work.
    if added or (languages and (settings.runner.is_given or (target.folder / "runners").exists())):
        # Agents that have C to work on do not wait for the hunts.
        tasks |= {name: after for name, after in {BUILD: (), **added}.items() if name not in tasks}
    return tasks


def audited_runners(target: Target, plan: Plan) -> list[str]:
    """Return the runners that the Tasks `build`, `fuzz` and `agents` work on."""
    settings = load_settings(target)
    main, census = registry.main_runner(target, settings), _census(target, settings)
    others = [
        name
        for name in _other_languages(main, target, settings)
        if ModelJob.AGENTS in plan.tasks
        or can_fuzz(name, target, settings)
        or (target.folder / "runners" / name).exists()
    ]
    languages = others if main == NATIVE else [main, *others]
    if _gets_native(main, census, target, settings) and (census.has_c or not languages):
        return [NATIVE, *languages]
    return languages


def can_fuzz(runner: str, target: Target, settings: TargetSettings) -> bool:
    return runner == NATIVE or language_named(runner, target, settings).can_fuzz


class _Census(NamedTuple):
    has_c: bool
    has_own_c: bool
    """Whether some C or C++ lies outside tests and vendored code."""
    other_files: int


def _census(target: Target, settings: TargetSettings) -> _Census:
    code = (path for path, _ in tree.walk(target.source, skips=is_foreign) if is_code(path))
    paths = [path for path in code if not settings.excludes(path)]
    own = [path for path in paths if _is_product(path)] or paths
    others = sum(language_of(path) is not None for path in own)
    has_own_c = any(path.endswith(tree.SOURCES + tree.HEADERS) for path in own)
    # A tree of fuzz drivers or examples is C too, even if a script lies beside them.
    is_mostly_c = sum(path.endswith(tree.SOURCES) for path in paths) >= others > 0
    return _Census(has_own_c or is_mostly_c or registry.is_known_as_c(target, settings), has_own_c, others)


def _gets_native(main: str, census: _Census, target: Target, settings: TargetSettings) -> bool:
    return main == NATIVE or (census.has_own_c and not registry.chosen_runner(target, settings))


def _other_languages(main: str, target: Target, settings: TargetSettings) -> list[str]:
    """Return the languages that are run beside the main runner. There are none if the settings name a runner."""
    if registry.chosen_runner(target, settings):
        return []
    files = registry.files_of_code(target.source)
    present = {name for path, name in files if name != NATIVE and _is_product(path) and not settings.excludes(path)}
    declared = registry.declared_in(target.source) if settings.runner.is_given else set()

    def is_wanted(name: str) -> bool:
        language = language_named(name, target, settings)
        return language.is_buildable or name in declared or (bool(language.environment) and language.can_fuzz)

    return [name for name in registry.LANGUAGES if name in present - {main} and is_wanted(name)]


def _is_worth_running(name: str, target: Target, settings: TargetSettings) -> bool:
    return settings.runner.is_given or language_named(name, target, settings).is_buildable


def _is_product(path: str) -> bool:
    return not (tree.is_test(path) or tree.is_vendored(path))


def sarif_files(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Return the SARIF files at these paths, looking inside folders. Each is checked now, unless it is a pipe."""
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
