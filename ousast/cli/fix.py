"""`ousast fix`: check a patch for a finding, or have a model write one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from ousast.agents.model_plan import ModelPlan
from ousast.cli.options import (
    ConfigOption,
    JsonOption,
    ModelOption,
    SandboxOption,
    SettingsOption,
    TargetOption,
    TokensOption,
    UsdOption,
    WorkspaceOption,
)
from ousast.cli.output import show, warn
from ousast.cli.targets import sandbox_for, target_to_run
from ousast.errors import CannotRun, UsageError
from ousast.fix.checks import Bug, CheckResult
from ousast.fix.gates import Gates, PatchUnderTest, open_gates
from ousast.fix.patch import read_patch
from ousast.fix.writer import JOBS, AttemptResult, FixResult, write_fix
from ousast.models.billing import Ceiling
from ousast.models.config import load_config
from ousast.models.routing import route
from ousast.report.table import spent_dollars

MOST_BRANCHES = 16

_FAILED = 1


def fix(
    id: Annotated[str, "A finding's id, or the start of it."],
    *,
    check: Annotated[Path | None, "Check this patch of yours. No model is called."] = None,
    branches: Annotated[int, "How many fixes the model tries."] = 2,
    model: ModelOption = None,
    config: ConfigOption = None,
    max_usd: UsdOption = None,
    max_tokens: TokensOption = None,
    target: TargetOption = None,
    settings: SettingsOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Check a patch for a finding, or have a model write one.

    The tree itself is never changed. The exit status is 1 if the patch fails its checks.
    """
    if (check is None) == (model is None):
        raise UsageError("Give either --check PATCH, which is free, or a --model that writes the patch.")
    if not 1 <= branches <= MOST_BRANCHES:
        raise UsageError(f"--branches must be from 1 to {MOST_BRANCHES}.")
    text = read_patch(check) if check else b""
    chosen = target_to_run(target, workspace, settings)
    bug = Bug.load(chosen, id)
    model_plan = None
    if model is not None:
        routes = route(load_config(config), model, Ceiling(max_usd, max_tokens), JOBS)
        model_plan = ModelPlan(routes, 1, None).checked(chosen.source)
    with open_gates(chosen, bug, sandbox_for(chosen, sandbox), warn) as gates:
        return _write(gates, model_plan, branches, json) if model_plan else _check(gates, text, json)


def _check(gates: Gates, text: bytes, json: bool) -> int:
    finding, candidate = gates.bug.finding, PatchUnderTest(gates, text)
    candidate.run_gates()
    checks, failure = [check._asdict() for check in candidate.checks], candidate.failure
    verdict = f"The patch fails at `{failure.gate}`." if failure else f"The patch {_passes(checks)}"
    show(
        lambda: {"id": finding.id, "passed": not failure, "checks": checks},
        lambda: [f"{finding.id} {finding.title}", *_check_lines(checks), verdict],
        json=json,
    )
    return _FAILED if failure else 0


def _write(gates: Gates, model_plan: ModelPlan, branches: int, json: bool) -> int:
    finding, result = gates.bug.finding, write_fix(gates, model_plan, branches)
    record = {
        "id": finding.id,
        "run": result.run,
        "stop_reason": result.stop_reason,
        "patch": result.patch,
        "unjudged": result.unjudged,
        "branches": [attempt._asdict() for attempt in result.attempts],
        **result.spend._asdict(),
    }
    show(lambda: record, lambda: [f"{finding.id} {finding.title}", *_result_lines(result)], json=json)
    if result.patch or result.stop_reason == "budget":
        return 0
    was_refuted = any(attempt.fate is AttemptResult.REFUTED for attempt in result.attempts)
    return _FAILED if was_refuted else CannotRun.exit_status


def _result_lines(result: FixResult) -> Iterator[str]:
    for attempt in result.attempts:
        why = f". {attempt.why}" if attempt.fate is AttemptResult.ABORTED else ""
        yield f"Branch {attempt.branch}: {attempt.fate}{why}"
        yield from _check_lines(attempt.checks)
    if best := next((attempt for attempt in result.attempts if attempt.fate is AttemptResult.CHOSEN), None):
        yield f"The fix {_passes(best.checks)} Read it, then run `git apply` on {result.patch}"
    else:
        yield "No fix was chosen." + (" The budget ended first." if result.stop_reason == "budget" else "")
    yield from (f"Past the free gates, but not judged: {path}" for path in result.unjudged)
    yield f"Run {result.run}: {result.spend.calls:,} calls, {spent_dollars(result.spend)}"


def _check_lines(checks: Sequence[Mapping[str, str]]) -> Iterator[str]:
    for check in checks:
        first, *rest = check["detail"].split("\n")
        yield f"  {check['outcome']:<8} {check['gate']:<11} {first}"
        yield from (f"{'':<23}{line}" for line in rest)


def _passes(checks: Sequence[Mapping[str, str]]) -> str:
    """Return the end of a sentence about a patch that failed no gate."""
    skipped = ", ".join(check["gate"] for check in checks if check["outcome"] == CheckResult.NOT_RUN)
    return f"passes the gates that could run. Not checked: {skipped}." if skipped else "passes every gate."
