"""Tells from a Run's ledger whether its model was of any use."""

from collections import Counter

from ousast.audit.context import AuditContext
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.ledger import LaunchBill

_MAIN_JOBS = (ModelJob.AGENTS, *PASSES)
_STOPPED = ("budget", "interrupted", "wall")
_USABLE = ("judged", "crash", "closed", "stalled", "rolled_over", "built", "gave_up")
_CAUSES = {
    "error": "the provider failed",
    "interrupted": "no answer came before the time ran out",
    "wall": "the time ran out",
    "budget": "the budget allowed too little",
    "refused": "it refused",
    "cut_off": "its replies were cut off",
    "overflow": "its context is too small",
}
_ADVICE = "`ousast plane status latest --units` lists its launches."


def why_model_was_useless(context: AuditContext) -> str:
    """Return a sentence if the model was asked and never gave a usable answer, and otherwise an empty text."""
    if not context.model_plan or context.model_plan.replaying:
        return ""
    units = context.run.ledger.units(with_unsettled=False)
    # A cheap model's triage does not make up for a main model that never answers.
    main = [unit for unit in units if unit.task in _MAIN_JOBS and unit.record.outcome != "budget"]
    asked = main or [unit for unit in units if unit.task in (*_MAIN_JOBS, ModelJob.TRIAGE, ModelJob.RECIPE)]
    was_at_work = any(unit.record.outcome in _STOPPED and unit.record.turns for unit in units)
    if not asked or was_at_work or any(map(_is_usable, asked)):
        return ""
    outcome, _ = Counter(unit.record.outcome for unit in asked).most_common(1)[0]
    cause = _CAUSES.get(outcome, "its replies did not do what was asked")
    return f"The model {asked[0].model} never gave a usable answer: {cause}. {_ADVICE}"


def _is_usable(unit: LaunchBill) -> bool:
    record = unit.record
    # An agent's session has a second turn only after a tool was called.
    used_a_tool = unit.task == ModelJob.AGENTS and record.turns > 1
    return record.outcome in _USABLE or used_a_tool or record.probes > 0 or bool(record.findings)
