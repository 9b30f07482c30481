"""Says whether a lead's line ran. If it did not, says why not and what the user can do about it."""

from collections.abc import Sequence

from ousast.review.proving.entry_points import EntryPoint
from ousast.review.tree import Tree
from ousast.runners.measured import LeadOutcome, LeadRun
from ousast.runners.testcases import advice
from ousast.runners.testcases.marker_search import MarkerResult, RaisedError
from ousast.source.leads.lead import Lead
from ousast.text import harmless

OUT_OF_TIME = LeadRun(
    LeadOutcome.NEVER_RAN,
    "time ran out before it was tried",
    "Run the audit again, which goes on where this one ended, or give it a longer --wall.",
)
NOT_TRIED = LeadRun(
    LeadOutcome.NEVER_RAN, "this Run did not try it", "Run `ousast audit`, or add the `prove` Task to the Run."
)

_FOR_ANOTHER_PLATFORM = LeadRun(LeadOutcome.TRACED_ONLY, "its module is for another platform")


def explain(tree: Tree, lead: Lead, tried: Sequence[tuple[EntryPoint, MarkerResult | None]]) -> LeadRun:
    """Return whether the lead's line ran, and if not, why.

    `tried` has the entry points that reach the lead, each with its result, or with None if time ran out.
    """
    if not tried:
        return _needs_a_testcase(lead, "no route or public function reaches it")
    outcomes = [(entry_point, outcome) for entry_point, outcome in tried if outcome]
    if any(outcome.has_run(lead.file, lead.line) for _, outcome in outcomes):
        return LeadRun(LeadOutcome.RAN_CLEAN)
    if len(outcomes) < len(tried):
        return OUT_OF_TIME
    # What a setting can mend comes first, and then the try that came nearest.
    unloaded = [not_loaded(tree, entry_point.file, one.problem) for entry_point, one in outcomes if one.problem]
    if gaps := [run for run in unloaded if run.outcome is LeadOutcome.NEVER_RAN]:
        return gaps[0]
    loaded = [(entry_point, outcome) for entry_point, outcome in outcomes if not outcome.problem]
    if not loaded:
        return _FOR_ANOTHER_PLATFORM
    return _fell_short(tree, lead, *max(loaded, key=lambda pair: (_was_entered(lead, pair[1]), pair[1].tries)))


def not_loaded(tree: Tree, file: str, problem: RaisedError) -> LeadRun:
    if problem.is_for_another_platform(tree.lines):
        return _FOR_ANOTHER_PLATFORM
    start, settings = f"{harmless(file)} does not import", tree.target.settings_file
    if problem.missing:
        why, remedy = f"it needs {problem.missing}", advice.for_a_dependency(settings)
    else:
        why, remedy = _described(problem), advice.for_a_failure(settings)
    return LeadRun(LeadOutcome.NEVER_RAN, f"{start}: {why}", remedy, is_unloadable=True)


def cannot_run(tree: Tree, language: str, complaint: str) -> LeadRun:
    """Return the explanation for a lead whose runner did not start.

    `complaint` is the runner's error. If it has several sentences, the last is taken as the advice to the user.
    """
    text = harmless(" ".join(complaint.split()))
    cause, _, remedy = text.rpartition(". ")
    why = f"no {language} code could be run: {cause or text.rstrip('.')}"
    return LeadRun(LeadOutcome.NEVER_RAN, why, remedy if cause else advice.for_a_failure(tree.target.settings_file))


def _fell_short(tree: Tree, lead: Lead, entry_point: EntryPoint, outcome: MarkerResult) -> LeadRun:
    entry, failure, line = harmless(entry_point.entry.name), outcome.failure, lead.line
    if outcome.is_fatal:
        return _needs_a_testcase(lead, f"loading or calling {entry} ends or blocks the process")
    if not outcome.tries and entry_point.spec["requests"]:
        return _needs_a_testcase(lead, f"no application was found that serves the route {entry}")
    if not outcome.tries:
        return _needs_a_testcase(lead, f"{entry} is not offered to callers, or has no parameter for a marker")
    if failure and failure.is_for_another_platform(tree.lines):
        return _FOR_ANOTHER_PLATFORM
    if failure and failure.missing:
        remedy = advice.for_a_dependency(tree.target.settings_file)
        return LeadRun(LeadOutcome.NEVER_RAN, f"{entry} needs {failure.missing} before line {line}", remedy)
    if outcome.stalls:
        return _needs_a_testcase(lead, f"{entry} was still running after a second, and had not come to line {line}")
    if failure:
        return _needs_a_testcase(
            lead, f"no try of {entry} came to line {line}, and one ended with {_described(failure)}"
        )
    if _was_entered(lead, outcome):
        return _needs_a_testcase(lead, f"{harmless(lead.definition.name)} returned without running line {line}")
    return _needs_a_testcase(lead, f"no try of {entry} entered the function that holds line {line}")


def _needs_a_testcase(lead: Lead, why: str) -> LeadRun:
    remedy = f"Name a --model to review it, or read it and run `ousast dismiss {lead.id} --why TEXT`."
    return LeadRun(LeadOutcome.NEVER_RAN, why, remedy)


def _was_entered(lead: Lead, outcome: MarkerResult) -> bool:
    return any(
        lead.definition.first_line <= line <= lead.definition.last_line for line in outcome.ran.get(lead.file, ())
    )


def _described(failure: RaisedError) -> str:
    return f"{failure.error} ({harmless(failure.file)}:{failure.line})" if failure.file else failure.error
