"""The exit status of an audit, and with `--fail-on`, whether it lets a build pass."""

from ousast.errors import Cancelled, CannotRun
from ousast.findings.grading import Severity
from ousast.findings.results import Item
from ousast.report.state import AuditState
from ousast.runners.measured import LeadOutcome
from ousast.source.caps import harmless

_FOUND = 1


def verdict(state: AuditState, fail_on: str | None) -> tuple[int, str]:
    """Return the exit status, and one line that says why. An audit without a gate that did its job has no line."""
    status, why = _verdict(state, fail_on)
    return status, harmless(why)


def _verdict(state: AuditState, fail_on: str | None) -> tuple[int, str]:
    if state.stop_reason == "interrupted":
        return Cancelled.exit_status, ""
    examination = state.examination
    grave = _grave(state, fail_on) if fail_on else []
    counted = [item for item in grave if state.counted is None or item.id in state.counted]
    what = "Findings and denials of service" if fail_on == "dos" else f"Findings of severity {fail_on} or above"
    older = f" Older than the change, and not counted: {len(grave) - len(counted)}." if counted != grave else ""
    if counted:
        return _FOUND, f"Failed. {what}: {len(counted)}.{older}"
    if examination.failure:
        return CannotRun.exit_status, examination.failure
    if not fail_on and state.stop_reason == "provider":
        return CannotRun.exit_status, "The audit is not complete: the provider kept failing."
    if not fail_on:
        return 0, ""
    if state.gaps:
        more = f" The summary lists {len(state.gaps) - 1} more." if state.gaps[1:] else ""
        acceptance = f" {examination.acceptance}" if examination.gaps else ""
        return CannotRun.exit_status, f"Cannot pass, since code was left unexamined. {state.gaps[0]}{more}{acceptance}"
    return 0, f"Passed. {what}: 0.{older} {' '.join(_reach(state))}"


def _grave(state: AuditState, fail_on: str) -> list[Item]:
    results, order = state.results, list(Severity)
    if fail_on == "dos":
        return [*results.findings, *(entry for entry in results.rejected if entry.denial_of_service)]
    return [item for item in results.findings if item.severity in order[: order.index(Severity(fail_on)) + 1]]


def _reach(state: AuditState) -> list[str]:
    """Return the sentences that say what a pass rests on."""
    examination, results = state.examination, state.results
    sentences = [examination.headline]
    runs = (results.lead_runs.get(lead.id) for lead in results.unjudged)
    if traced := sum(not run or run.outcome is LeadOutcome.TRACED_ONLY for run in runs):
        sentences.append(f"Leads that were traced, and neither run nor reviewed: {traced}.")
    if accepted := sum(obstacle.is_gap for obstacle in examination.obstacles):
        sentences.append(f"Gaps that `min_coverage` accepts: {accepted}.")
    return sentences
