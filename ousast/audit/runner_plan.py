"""The Tasks that a tree gets for having a runner."""

from ousast.audit.plan import BUILD, FUZZ, ORDERS, Plan
from ousast.models.jobs import PASSES, ModelJob
from ousast.runners.testcases.detection import language_for
from ousast.settings.target import Language, load_settings
from ousast.workspace import Target

_BUILT_FROM = {Language.GO: "go.mod", Language.RUST: "Cargo.toml", Language.JAVA: "."}


def audited_language(target: Target) -> Language | None:
    """The runner that serves `build`, `fuzz` and `agents`. C and C++ keep those, unless target.toml has a [runner]."""
    return language_for(target, load_settings(target))


def with_runner(plan: Plan, target: Target, *, uses_a_model: bool, insists: bool) -> Plan:
    """The hunts do the proving in Python and Node, so agents need a user who `insists` there, or a [runner]."""
    if not (language := audited_language(target)):
        return plan
    from ousast.runners.testcases.fuzzing import fuzzer_for  # A tree of C has no use for these.
    from ousast.runners.testcases.setup import setup_for

    tasks = {name: after for name, after in plan.tasks.items() if BUILD not in (name, ORDERS[name].needs)}
    setup = setup_for(target, language)
    assert setup
    is_asked = insists or load_settings(target).runner.is_given
    can_be_built = language in _BUILT_FROM and (target.source / _BUILT_FROM[language]).exists()
    added: dict[str, tuple[str, ...]] = {}
    if (is_asked or can_be_built) and fuzzer_for(setup):
        added[FUZZ] = ()
    if (is_asked or can_be_built) and uses_a_model:
        added[ModelJob.AGENTS] = tuple(job for job in PASSES if job in tasks)
    # The build alone checks again what probes have filed, and tells the user if a [runner] does not work.
    if added or is_asked or (can_be_built and (target.folder / "runners").exists()):
        tasks |= {BUILD: (), **added}
    return plan._replace(tasks=tasks)
