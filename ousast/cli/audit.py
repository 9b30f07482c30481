"""`ousast audit` and `ousast plane run`, which make the same plan from flags and from a Run file."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from ousast.agents.backends import selection
from ousast.agents.model_plan import ModelPlan, find_recording
from ousast.audit.audit import run_audit
from ousast.audit.forecast import forecast
from ousast.audit.plan import FUZZ, Plan, sarif_files, standard_tasks
from ousast.audit.run_file import RunFile
from ousast.cards.strategy import strategy_named
from ousast.cli.options import (
    CallsOption,
    ConfigOption,
    JsonOption,
    ModelOption,
    SandboxOption,
    SettingsOption,
    StrategyOption,
    TargetOption,
    TokensOption,
    UsdOption,
    WorkspaceOption,
)
from ousast.cli.output import show, warn
from ousast.cli.targets import warn_of_unheeded_dismissals, with_settings
from ousast.errors import UsageError
from ousast.learn.scoring import open_scorer
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.jobs import ModelJob
from ousast.models.routing import has_cheaper_tier, route
from ousast.report.summary import summary, verdict
from ousast.runs.limits import DEFAULT_AGENTS, DEFAULT_WALL, check_agents, seconds
from ousast.workspace import Target, find_target

FailOnOption = Annotated[
    Literal["high", "medium", "low", "dos"] | None,
    "Exit with 1 for a finding this severe or worse, and with 3 for unexamined code. `dos` adds denial of service.",
]
ClusterOption = Annotated[
    str | None, "Fuzz and prove leads on this Dask scheduler's workers: tls://HOST:PORT, or 127.0.0.1:PORT."
]


def audit(
    path: Annotated[str | None, "The tree to audit. It means the same as --target."] = None,
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    wall: Annotated[
        str | None, "How long to run, such as 90s, 20m or 1h30m. Default: AUDIT_WALL_BUDGET_SECS, or 8h."
    ] = None,
    model: ModelOption = None,
    backend: Annotated[
        str | None,
        "Use an agent CLI: claude, codex, gemini, opencode, grok or antigravity; several, with commas; or all.",
    ] = None,
    allow_cli_tools: Annotated[bool, "Accept an agent CLI whose own tools cannot be switched off."] = False,
    agents: Annotated[int, "How many agents work side by side."] = DEFAULT_AGENTS,
    iterations: Annotated[int | None, "End after this many sessions of each agent."] = None,
    strategy: StrategyOption = None,
    since: Annotated[
        str | None, "Pay only for the functions changed since this git revision, and their callers."
    ] = None,
    sarif: Annotated[Path | None, "Take another scanner's results as leads: a SARIF file, or a folder of them."] = None,
    max_usd: UsdOption = None,
    max_tokens: TokensOption = None,
    max_calls: CallsOption = None,
    fail_on: FailOnOption = None,
    dry_run: Annotated[bool, "Forecast the spend, and stop."] = False,
    replay: Annotated[bool, "Repeat the latest recorded run from its cached replies, at no cost."] = False,
    run: Annotated[str | None, "With --replay: the run to repeat."] = None,
    cluster: ClusterOption = None,
    config: ConfigOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Find bugs in a source tree, within a time limit and a budget.

    One audit builds and fuzzes all of the tree's languages, traces untrusted input to dangerous calls, and runs those
    leads to prove them. That costs nothing. With --model or --backend, agents and reviewers then take what is left.
    After an interruption, the same command resumes the run.
    """
    if path is not None and target is not None:
        raise UsageError(f"The tree is named twice, as `{path}` and as `--target {target}`. Give only one of them.")
    tree = target if path is None else path
    wall_seconds = seconds(wall if wall is not None else os.environ.get("AUDIT_WALL_BUDGET_SECS") or DEFAULT_WALL)
    check_agents(agents, iterations)
    if iterations and wall is None and not (model or backend is not None or replay):
        raise UsageError("--iterations counts the sessions of agents. Name a --model, or limit the time with --wall.")
    if run and not replay:
        raise UsageError("--run names the run to repeat. Add --replay.")
    models, pinned = load_config(config), strategy_named(strategy)
    ceiling, reports = Ceiling(max_usd, max_tokens, max_calls), sarif_files([sarif] if sarif else [])
    wants_triage = model is not None and backend is None and not replay and has_cheaper_tier(models, model)
    chosen = with_settings(find_target(tree, workspace, update=not (replay or dry_run)), settings)
    uses_a_model = replay or model is not None or backend is not None
    recorded = find_recording(chosen, run) if replay else None
    had_agents = recorded and any(unit.task == ModelJob.AGENTS for unit in recorded.units)
    insists = bool(iterations or pinned or had_agents)
    tasks = standard_tasks(chosen, has_sarif=bool(reports), uses_a_model=uses_a_model, insists_on_agents=insists)
    plan = Plan(tasks, wall_seconds, since, reports)
    scorer = open_scorer(chosen.workspace, models) if uses_a_model and ModelJob.SCORE in plan.tasks else None
    plan = plan.without([] if scorer else [ModelJob.SCORE])
    if recorded:
        plan = plan.without({FUZZ, ModelJob.TRIAGE, ModelJob.SCORE} - {unit.task for unit in recorded.units})
        model_plan = ModelPlan.for_replay(recorded, models, model, plan.jobs)
    elif uses_a_model:
        plan = plan.without([] if wants_triage else [ModelJob.TRIAGE])
        if backend is None:
            routes = route(models, str(model), ceiling, plan.jobs)
        else:
            clis = selection.choose(backend, chosen.source, allow_own_tools=allow_cli_tools, say=warn)
            routes = selection.route_to_clis(models, clis, model, ceiling, plan.jobs)
        model_plan = ModelPlan(routes, agents, iterations, strategy=pinned)
    else:
        plan, model_plan = plan.without(plan.jobs), None
    if model_plan and scorer:
        plan, model_plan = plan._replace(scorer=scorer), model_plan.with_embedder(scorer.assignments, models, ceiling)
    return _carry_out(chosen, plan, model_plan, sandbox, cluster, fail_on, dry_run=dry_run, json=json)


def run(
    file: Annotated[Path, "A Run file. Every audit leaves one, as logs/runs/RUN/run.toml."],
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    fail_on: FailOnOption = None,
    dry_run: Annotated[bool, "Check the file, forecast the spend, and stop."] = False,
    cluster: ClusterOption = None,
    config: ConfigOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Run the tasks of a Run file, or resume them."""
    run_file, models = RunFile.read(file), load_config(config)
    plan = run_file.plan()
    with nullcontext() if target else run_file.root.blaming("target"):
        chosen = find_target(target or run_file.target, workspace, update=not dry_run)
    chosen = with_settings(chosen, settings or run_file.settings)
    model_plan = run_file.model_plan(plan, models, chosen.source, warn)
    if model_plan and ModelJob.SCORE in plan.tasks:
        if not (scorer := open_scorer(chosen.workspace, models)):
            raise UsageError(f"{file}: the task `score` needs a program. Run `ousast learn compile` first.")
        plan = plan._replace(scorer=scorer)
        model_plan = model_plan.with_embedder(scorer.assignments, models, run_file.ceiling)
    return _carry_out(chosen, plan, model_plan, sandbox, cluster, fail_on, dry_run=dry_run, json=json)


def _carry_out(
    target: Target,
    plan: Plan,
    model_plan: ModelPlan | None,
    sandbox: str,
    cluster: str | None,
    fail_on: str | None,
    *,
    dry_run: bool,
    json: bool,
) -> int:
    """Forecast or run the plan, print the result, and return the exit status."""
    if dry_run:
        expected = forecast(target, plan, model_plan, isolated=sandbox != "none")
        show(expected.as_json, expected.lines, json=json)
        return 0
    state = run_audit(target, plan, model_plan, isolated=sandbox != "none", cluster=cluster)
    show(state.as_json, lambda: summary(state), json=json)
    warn_of_unheeded_dismissals(target)
    status, why = verdict(state, fail_on)
    if why:
        warn(why)
    return status
