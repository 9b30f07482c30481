"""An audit's Tasks for leads: finding them, proving them by running them, triage, scoring and three rounds of votes."""

from collections.abc import Callable
from functools import partial

from ousast.agents.agent_pool import StopReason
from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, PROVE, Plan
from ousast.board import open_board
from ousast.findings.decisions import Decisions
from ousast.findings.leads import Leads, save_lead_runs
from ousast.models.jobs import PASSES, ModelJob
from ousast.review.funnel import Funnel, FunnelContext
from ousast.review.gathering import gather
from ousast.review.hunt import LEADS_PER_HUNT
from ousast.review.prompt import batches
from ousast.review.proving.prover import HUNTER, Prover, ProverContext
from ousast.review.tree import Tree
from ousast.runs.task import TaskStatus
from ousast.sandbox.local import Sandbox
from ousast.source.diffs.changes import change_since
from ousast.source.facts import Function
from ousast.source.leads.lead import Lead, LeadStatus
from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.model import MODULE_CODE
from ousast.workspace import Target


class ReviewTasks:
    def __init__(self, context: AuditContext) -> None:
        self._context = context
        self._leads: list[Lead] = []
        self._others: list[Lead] = []
        """With --since, the leads outside the change."""
        self._prover: Prover | None = None
        self._funnel: Funnel | None = None
        self.tasks: dict[str, Callable[[], TaskStatus]] = {
            CANDIDATES: self._candidates,
            PROVE: self._prove,
            ModelJob.TRIAGE: self._triage,
            ModelJob.SCORE: self._score,
            **{job: partial(self._hunt, job) for job in PASSES},
        }

    def _candidates(self) -> TaskStatus:
        context = self._context
        if context.stop.ending.is_set():
            return TaskStatus.UNFINISHED
        tree, store = Tree(context.target), Leads(context.board)
        decided = Decisions(context.target, context.board).in_force()
        leads, gone, notes = gather(tree, context.plan.sarif, store.all(), decided)
        excluded = {lead for lead in leads if context.settings.excludes_function(lead.file, lead.function)}
        # What a review has paid for is kept, in case the setting changes back.
        kept = [lead for lead in leads if lead not in excluded or lead.status is not LeadStatus.UNREVIEWED]
        leads = [lead for lead in leads if lead not in excluded]
        store.replace_all([*kept, *gone])
        context.notes += notes
        workers = context.worker_sandbox()
        context.stop.on_abort.append(workers.cancel)
        proving = ProverContext(
            context.board, context.sandbox, workers, context.held, context.run.id, context.stop.ending, context.say
        )
        self._prover = Prover(tree, leads, proving)
        context.measurers.append(self._prover.measured)
        changed = context.changed
        self._leads = [lead for lead in leads if changed is None or _is_in(lead, changed)]
        if context.change and changed is not None and any(map(language_of, context.change.lines)):
            self._others = [lead for lead in leads if not _is_in(lead, changed)]
        context.leads = {lead.id for lead in self._leads}
        context.say(f"Leads to review: {len(self._leads)}")
        if PROVE not in context.plan.tasks:
            self._open_funnel(self._prover)
        return TaskStatus.DONE

    def _prove(self) -> TaskStatus:
        if not self._prover:
            return TaskStatus.UNFINISHED
        is_done = self._prover.try_markers(self._leads)
        self._context.details += self._prover.notes
        if self._others:  # A change can expose a sink in unchanged code, and trying it needs no model.
            self._prover.try_markers(self._others)
        self._open_funnel(self._prover)
        return TaskStatus.DONE if is_done else TaskStatus.UNFINISHED

    def _open_funnel(self, prover: Prover) -> None:
        context = self._context
        if context.model_plan and context.client:
            decided = Decisions(context.target, context.board).in_force()
            can_run = BUILD in context.plan.tasks and ModelJob.AGENTS in context.plan.tasks
            # What a hunt of this Run has proven stays in its batch, so that a resumed hunt is asked the same.
            proven = {lead for lead, by in prover.proven().items() if (by.found_by, by.run) != (HUNTER, context.run.id)}
            leads = [
                lead
                for lead in self._leads
                if not (lead in proven or lead.id in decided or (can_run and lead.needs_sanitizer))
            ]
            threat, threads = context.settings.threat, context.model_plan.agents
            paid = FunnelContext(
                context.client, context.run.id, threads, threat, context.stop.ending, context.say, prover
            )
            self._funnel = Funnel(prover.tree, leads, Leads(context.board), paid)
        self._record(prover)

    def _record(self, prover: Prover) -> None:
        prover.record()
        save_lead_runs(self._context.target, prover.lead_runs([*self._leads, *self._others]))

    def _triage(self) -> TaskStatus:
        return self._ended(self._funnel.triage()) if self._funnel else TaskStatus.UNFINISHED

    def _score(self) -> TaskStatus:
        scorer = self._context.plan.scorer
        return self._ended(self._funnel.score(scorer)) if self._funnel and scorer else TaskStatus.UNFINISHED

    def _hunt(self, job: ModelJob) -> TaskStatus:
        if not (self._funnel and self._prover):
            return TaskStatus.UNFINISHED
        if BUILD not in self._context.plan.tasks:
            self._context.stage = "reviewing"
        status = self._ended(self._funnel.hunt(job, partial(self._context.run.more_may_come, job)))
        self._record(self._prover)
        return TaskStatus.UNFINISHED if status is TaskStatus.DONE and self._funnel.is_waiting_for(job) else status

    def _ended(self, stop: StopReason | None) -> TaskStatus:
        if stop is None:
            return TaskStatus.DONE
        self._context.stop_reasons.append(stop)
        return TaskStatus.FAILED if stop is StopReason.PROVIDER else TaskStatus.UNFINISHED


def _is_in(lead: Lead, changed: set[Function]) -> bool:
    """Return whether the lead is in changed code. A scanner's result outside all functions always counts."""
    return lead.definition in changed or (lead.function == MODULE_CODE and lead.is_from_scanner)


def hunts_ahead(target: Target, plan: Plan, sandbox: Sandbox) -> int:
    """Return how many model conversations one round of voting on the unreviewed leads would take."""
    tree, board = Tree(target), open_board(target)
    tree.index.refresh()
    leads = gather(tree, plan.sarif, Leads(board).all()).leads
    changed = plan.since and set(change_since(target, sandbox, tree.index, plan.since).affected)
    decided = {*Decisions(target, board).in_force(), *(lead.id for lead in Leads(board).all(LeadStatus.PROVEN))}
    waiting = [lead for lead in leads if lead.status is LeadStatus.UNREVIEWED and lead.id not in decided]
    return len(batches([lead for lead in waiting if not plan.since or _is_in(lead, changed or set())], LEADS_PER_HUNT))
