"""How the `agents` Task ended, whatever its agents worked on."""

from ousast.agents import crew
from ousast.audit.context import AuditContext
from ousast.plane.task import Status


def agents_status(context: AuditContext, stop: crew.Stop) -> Status:
    if stop is crew.Stop.PROVIDER:
        return Status.FAILED
    outcomes = crew.outcomes(context.run.ledger)
    left_undone = stop is crew.Stop.BUDGET or outcomes["refused"] or outcomes.keys() == {"interrupted"}
    return Status.UNFINISHED if left_undone or context.stop.interrupted else Status.DONE
