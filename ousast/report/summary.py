"""What an audit says when it ends: its summary, its exit status, and whether `--fail-on` lets a build pass."""

import shlex
from collections.abc import Iterator

from ousast.errors import Cancelled, CannotRun
from ousast.findings.finding import Finding
from ousast.report.findings import findings_text
from ousast.report.state import AuditState, clock
from ousast.runners.measured import LeadOutcome
from ousast.text import harmless
from ousast.weaknesses import Severity

_FOUND = 1
_SHOWN_NOTES = 4
_NOTE_WIDTH = 240
_SHOWN_OBSTACLES = 5
STOPS = {
    "done": "it had no more to do",
    "wall": "its time was up",
    "iterations": "its iterations were done",
    "budget": "its budget was spent",
    "provider": "the provider kept failing",
    "refused": "the model kept refusing",
    "replayed": "the recording was played to its end",
    "unbuilt": "it had nothing to run",
    "interrupted": "it was interrupted",
}
_SESSION_ENDS = {
    "crash": "found a crash",
    "closed": "closed a card",
    "stalled": "stopped making progress",
    "refused": "refused by the model",
    "cut_off": "cut off in a reply",
    "overflow": "too long for the model's window",
    "rolled_over": "stopped between two contexts",
    "wall": "stopped by the time limit",
    "budget": "stopped by the budget",
    "error": "ended in an error",
}
"""The summary's words for each way in which an agent's session can end. Others are shown by their own names."""


def summary(state: AuditState) -> Iterator[str]:
    why = STOPS[str(state.stop_reason)]
    yield f"Run {state.run} on {state.target.name} ended after {clock(state.elapsed)}: {why}."
    examination = state.examination
    yield f"Coverage: {examination.headline}"
    fuzzed = sum(harness.executions > 0 for harness in state.harnesses)
    if state.edges is not None and state.stop_reason != "replayed":
        yield f"Fuzzed {fuzzed} of {len(state.harnesses)} harnesses: {state.coverage}."
    if state.cluster:
        yield f"Cluster: {state.cluster}."
    if state.sessions:
        ends = (f"{count} {_SESSION_ENDS.get(outcome, outcome)}" for outcome, count in state.sessions.items())
        yield f"Sessions: {', '.join(ends)}."
    if state.ceiling and state.edges is not None:
        yield f"Cards: {state.cards['closed']} closed, {state.cards['open']} open."
    yield f"Spent: {state.bill}."
    yield from map(harmless, _left_out(state))
    yield ""
    yield from findings_text(state.results, in_full=False)
    yield ""
    if state.page:
        yield f"Report: {state.page}"
    yield from _next_steps(state)


def _left_out(state: AuditState) -> Iterator[str]:
    examination = state.examination
    yield from examination.remarks()
    if examination.obstacles:
        yield "Not examined, the most important first:"
    # A gap decides the verdict, so it is shown even if larger obstacles have used up the room.
    gaps = [obstacle for obstacle in examination.obstacles if obstacle.is_gap]
    shown = {*map(id, examination.obstacles[:_SHOWN_OBSTACLES]), *map(id, gaps[:_SHOWN_OBSTACLES])}
    for obstacle in (obstacle for obstacle in examination.obstacles if id(obstacle) in shown):
        yield f"  - {obstacle.what}" + (f" ({obstacle.lines:,} lines)" if obstacle.lines > 1 else "")
        if obstacle.remedy:
            yield f"    {obstacle.remedy}"
    if more := len(examination.obstacles) - len(shown):
        yield f"  and {more} more, which the report lists."
    if any("`" in obstacle.remedy for obstacle in examination.obstacles):
        yield f"Settings go in {state.target.settings_file}."
    explained = {examination.failure, *(gap.what for gap in examination.gaps)}
    if notes := [*(gap for gap in state.gaps if gap not in explained), *state.notes]:
        yield "Left out:"
        yield from (f"  {note[:_NOTE_WIDTH]}" for note in notes[:_SHOWN_NOTES])
        if more := len(notes[_SHOWN_NOTES:]):
            yield f"  and {more} more, which --json lists."


def _next_steps(state: AuditState) -> Iterator[str]:
    results = state.results
    if crash := next((finding.crash for finding in results.open_findings if finding.crash), None):
        bundle = crash.folder_in(state.target)
        yield f"Next: read {bundle / 'report.md'}"
        yield f"Reproduce: {shlex.join([str(bundle / 'reproduce.sh'), str(state.target.source)])}"
    elif results.open_findings:
        yield "Next: `ousast findings` gives the reasons. Answer with `ousast accept ID` or `dismiss ID --why TEXT`."
    elif results.unjudged:
        advice = "a later run goes on with the leads that are left" if state.ceiling else "--model reviews the leads"
        yield f"Next: {advice}."
    elif state.examination.failure and state.examination.obstacles:
        yield 'Next: mend the first thing under "Not examined", and run it again.'
    elif state.harnesses and not state.ceiling and state.stop_reason != "interrupted":
        yield "Next: a longer --wall goes on from this corpus; --model sets agents where fuzzing is stuck."
    if state.ceiling:
        yield f"The bill: ousast plane status {state.run}"
    if state.stop_reason == "interrupted":
        yield "Next: the same command resumes this run."


def verdict(state: AuditState, fail_on: str | None) -> tuple[int, str]:
    """Return the exit status, and a line that says why. The line is empty for a success without `fail_on`."""
    status, why = _verdict(state, fail_on)
    return status, harmless(why)


def _verdict(state: AuditState, fail_on: str | None) -> tuple[int, str]:
    if state.stop_reason == "interrupted":
        return Cancelled.exit_status, ""
    examination = state.examination
    failing = _failing(state, fail_on) if fail_on else []
    counted = [finding for finding in failing if state.counted is None or finding.id in state.counted]
    what = "Findings and denials of service" if fail_on == "dos" else f"Findings of severity {fail_on} or above"
    older = f" Older than the change, and not counted: {len(failing) - len(counted)}." if counted != failing else ""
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


def _failing(state: AuditState, fail_on: str) -> list[Finding]:
    results = state.results
    if fail_on == "dos":
        return [*results.open_findings, *results.denials_of_service]
    return [finding for finding in results.open_findings if finding.severity.rank <= Severity(fail_on).rank]


def _reach(state: AuditState) -> list[str]:
    """Return the sentences that qualify a passing audit: how much code ran, and what was left unchecked."""
    examination, results = state.examination, state.results
    sentences = [examination.headline]
    runs = (results.lead_runs.get(lead.id) for lead in results.unjudged)
    if traced := sum(not run or run.outcome is LeadOutcome.TRACED_ONLY for run in runs):
        sentences.append(f"Leads that were traced, and neither run nor reviewed: {traced}.")
    if accepted := sum(obstacle.is_gap for obstacle in examination.obstacles):
        sentences.append(f"Gaps that `min_coverage` accepts: {accepted}.")
    return sentences
