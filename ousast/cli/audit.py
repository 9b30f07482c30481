"""`ousast audit`."""

import os
import re
import sys
from typing import Annotated

from ousast.agents.backends import roster
from ousast.audit.audit import run_audit
from ousast.audit.forecast import Cost, forecast
from ousast.audit.hiring import Hiring, find_recording
from ousast.board.strategies import strategy_named
from ousast.cli.options import ConfigOption, JsonOption, SandboxOption, StrategyOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines
from ousast.errors import Cancelled, CannotRun, UsageError
from ousast.models.ceiling import Ceiling
from ousast.models.config import load_config
from ousast.models.routing import route
from ousast.report.summary import summary
from ousast.workspace import Workspace, find_target

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(d|h|m|s|$)(?:(?<=m)in|(?<=s)ec)?\s*"
_MOST_AGENTS = 64
_EXIT_STATUSES = {"interrupted": Cancelled.exit_status, "provider": CannotRun.exit_status}


def audit(
    *,
    target: TargetOption = None,
    wall: Annotated[str | None, "How long to run: 90s, 20m, 1h30m. Default: AUDIT_WALL_BUDGET_SECS, or 8h."] = None,
    model: Annotated[
        str | None, "A model from the config, or a well-known id. Without it or --backend, none is used."
    ] = None,
    backend: Annotated[
        str | None, "Work through an agent CLI: claude, codex, gemini, opencode, grok, antigravity, a list, or all."
    ] = None,
    allow_cli_tools: Annotated[bool, "Accept a CLI whose own tools cannot be switched off."] = False,
    agents: Annotated[int, "How many agents work side by side."] = 2,
    iterations: Annotated[int | None, "End after this many sessions of each agent."] = None,
    strategy: StrategyOption = None,
    max_usd: Annotated[float | None, "A ceiling in dollars. With no ceiling, a priced model gets $5."] = None,
    max_tokens: Annotated[int | None, "A ceiling in tokens, cached ones too. An unpriced model gets 800,000."] = None,
    max_calls: Annotated[int | None, "A ceiling in calls to a model."] = None,
    dry_run: Annotated[bool, "Forecast the spend, and stop."] = False,
    replay: Annotated[bool, "Repeat the latest recorded run from its cached replies, for nothing."] = False,
    run: Annotated[str | None, "With --replay: the run to repeat."] = None,
    config: ConfigOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Build a source tree with sanitizers, fuzz it, and set agents on what the fuzzer cannot reach."""
    seconds = _seconds(wall if wall is not None else os.environ.get("AUDIT_WALL_BUDGET_SECS") or "8h")
    if not 1 <= agents <= _MOST_AGENTS:
        raise UsageError(f"--agents must be between 1 and {_MOST_AGENTS}.")
    if iterations is not None and iterations < 1:
        raise UsageError("--iterations must be 1 or more.")
    if iterations and wall is None and not (model or backend is not None or replay):
        raise UsageError("--iterations counts the sessions of agents. Name a --model, or limit the time with --wall.")
    if run and not replay:
        raise UsageError("--run names the run to repeat. Add --replay.")
    models, pinned = load_config(config), strategy_named(strategy)
    ceiling = Ceiling(max_usd, max_tokens, max_calls)
    routes = None if model is None or backend is not None or replay else route(models, model, ceiling)
    chosen = find_target(target, workspace, update=not (replay or dry_run))
    if backend is not None and not replay:
        clis = roster.choose(backend, chosen.source, allow_own_tools=allow_cli_tools, say=_warn)
        routes = roster.route_to_clis(models, clis, model, ceiling)
    hiring = routes and Hiring(routes, agents, iterations, strategy=pinned)
    if dry_run:
        return _show_forecast(hiring, chosen.workspace, json)
    if replay:
        hiring = Hiring.for_replay(find_recording(chosen, run), models, model)
    state = run_audit(chosen, seconds, hiring, isolated=sandbox != "none")
    if json:
        print_json(state.as_json())
    else:
        print_lines(summary(state))
    return _EXIT_STATUSES.get(str(state.stop_reason), 0)


def _warn(message: str) -> None:
    print(message, file=sys.stderr)


def _show_forecast(hiring: Hiring | None, workspace: Workspace, json: bool) -> int:
    ahead = hiring and forecast(workspace, hiring)
    if json:
        nothing = Cost(0.0, 0, 0)._asdict()
        print_json(ahead.as_json() if ahead else {"models": {}, "low": nothing, "high": nothing})
    else:
        print_lines(ahead.lines() if ahead else ["Forecast: $0. No model would be called."])
    return 0


def _seconds(duration: str) -> float:
    text = duration.strip().lower()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    seconds = sum(float(number) * _UNITS[unit or "s"] for number, unit in parts)
    # In `1h30`, the bare number could be minutes or seconds.
    if not seconds or (parts[1:] and not parts[-1][1]):
        raise UsageError(f"`{duration}` is not a length of time. Write it like 90s, 20m or 1h30m.")
    return seconds
