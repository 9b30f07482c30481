"""`--fail-on`: whether an audit lets a build pass."""

from collections.abc import Set
from contextlib import closing

from ousast.board.crashes import Entry
from ousast.board.results import Item, Results
from ousast.errors import Cancelled, CannotRun
from ousast.probe.grading import Severity
from ousast.report.state import AuditState
from ousast.source.facts import Function, bare_name
from ousast.source.index import Index
from ousast.workspace import Target

_FOUND = 1


def verdict(state: AuditState, fail_on: str | None) -> tuple[int, str]:
    """An exit status, and why."""
    if state.stop_reason == "interrupted":
        return Cancelled.exit_status, ""
    if not fail_on and state.lacks_its_c:
        return CannotRun.exit_status, "This audit is not complete: the C and C++ code was not examined."
    if not fail_on:
        return CannotRun.exit_status if state.stop_reason == "provider" else 0, ""
    threshold = Severity.LOW if fail_on == "dos" else Severity(fail_on)
    order = list(Severity)
    grave = [item for item in state.results.findings if item.severity in order[: order.index(threshold) + 1]]
    counted = grave if state.changed is None else _touched(grave, state.results, state.changed)
    others = f" Outside the change, and not counted: {len(grave) - len(counted)}." if counted != grave else ""
    if counted:
        return _FOUND, f"Failed. Findings of severity {threshold} or above: {len(counted)}.{others}"
    if state.gaps:
        return CannotRun.exit_status, f"Cannot pass, since code was left unexamined. {' '.join(state.gaps)}"
    return 0, f"Passed. Findings of severity {threshold} or above: 0.{others}"


def _touched(findings: list[Item], results: Results, changed: Set[Function]) -> list[Item]:
    """A mere caller does not count on a stack, since a dispatcher is on that of every old bug."""
    edited = {bare_name(function.name) for function in _without_mere_callers(changed, results.target)}

    def is_touched(entry: Entry) -> bool:
        if not entry.line:
            return True  # Nothing says that it lies elsewhere.
        lies_in = any(one.file == entry.file and one.first_line <= entry.line <= one.last_line for one in changed)
        return lies_in or not edited.isdisjoint(map(bare_name, entry.frames))

    scope = results.scope or ()
    return [item for item in findings if (is_touched(item) if isinstance(item, Entry) else item.id in scope)]


def _without_mere_callers(changed: Set[Function], target: Target) -> list[Function]:
    """An edit brings all of a function's callers into `changed`, and being a caller brings none."""
    with closing(Index(target)) as index:
        callers = {one: {call.caller for call in index.callers(one)} - {one} for one in changed}
    calling = set().union(*callers.values())
    return [one for one in changed if one not in calling or (callers[one] and callers[one] <= changed)]
