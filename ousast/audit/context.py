"""The state that all the Tasks of one audit share."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ousast.agents import agent_pool
from ousast.agents.model_plan import ModelPlan
from ousast.audit.plan import Plan
from ousast.coverage.product import Product
from ousast.models.client import Client
from ousast.runners.measured import Measured
from ousast.runs.limits import Stopper
from ousast.runs.run import Run
from ousast.runs.task import TaskStatus
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetSettings
from ousast.source.facts import Function
from ousast.storage import Database
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.sandbox.cluster.pool import Pool
    from ousast.source.diffs.changes import Change


@dataclass
class AuditContext:
    target: Target
    settings: TargetSettings
    """The settings as they were at the start, since the user may edit them during the night."""
    board: Database
    plan: Plan
    run: Run
    sandbox: Sandbox
    stop: Stopper
    held: ExitStack
    say: Callable[[str], None]
    model_plan: ModelPlan | None
    client: Client | None
    cluster: "Pool | None"
    product: Product | None = None
    """The tree's product code. It is None until the source has been read."""
    change: "Change | None" = None
    """The code that has changed since the revision of --since."""
    broken_by_change: set[str] = field(default_factory=set)
    """The unchanged source files that built before the change and no longer do."""
    runner_gaps: list[str] = field(default_factory=list)
    """A sentence with its remedy for each part of the code that a runner could not build or fuzz."""
    leads: set[str] | None = None
    """The ids of the leads that this Run is about, once they are known."""
    stage: str = "starting"
    stop_reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    """Notes that only --json shows. The text summary covers the same facts in its list of unexamined code."""
    measurers: list[Callable[[], Measured]] = field(default_factory=list)
    """Each of these functions returns the lines that ran in one language.

    They are called after the Tasks have ended.
    """

    @property
    def changed(self) -> set[Function] | None:
        """With --since, the changed functions and their callers, and otherwise None. Models work only on these."""
        return set(self.change.affected) if self.change else None

    def new_sandbox(self) -> Sandbox:
        """Return a sandbox set up like the audit's own. Cancelling either one does not cancel the other."""
        return Sandbox(self.sandbox.scratch, isolated=self.sandbox.isolated)

    def worker_sandbox(self) -> Sandbox:
        """Return a new sandbox whose jobs run on the cluster, if there is one."""
        if not self.cluster:
            return self.new_sandbox()
        from ousast.sandbox.cluster.remote import RemoteSandbox  # Dask is an extra.

        return RemoteSandbox(self.sandbox.scratch, self.cluster)

    def agents_status(self, stop: agent_pool.StopReason) -> TaskStatus:
        """Return the status of the `agents` Task, given why its agents stopped."""
        if stop is agent_pool.StopReason.PROVIDER:
            return TaskStatus.FAILED
        outcomes = agent_pool.outcomes(self.run.ledger)
        left_undone = stop is agent_pool.StopReason.BUDGET or outcomes["refused"] or outcomes.keys() == {"interrupted"}
        return TaskStatus.UNFINISHED if left_undone or self.stop.interrupted else TaskStatus.DONE
