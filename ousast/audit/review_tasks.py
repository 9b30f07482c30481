"""The Tasks for what no sanitizer sees: candidates, prove, triage, score and the three hunts."""

from collections.abc import Callable
from functools import partial

from ousast.agents.agent_pool import StopReason
from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, PROVE, Plan
from ousast.board import open_board
from ousast.findings import lead_runs
from ousast.findings.decisions import Decisions
from ousast.findings.leads import Leads, Standing
from ousast.models.jobs import PASSES, ModelJob
from ousast.review.case import Case, Tree, batches
from ousast.review.funnel import Funnel, FunnelContext
from ousast.review.gathering import gather
from ousast.review.hunt import CASES_PER_HUNT
from ousast.review.proving.prover import HUNTER, Prover, ProverContext
from ousast.runs.task import TaskStatus
from ousast.sandbox.local import Sandbox
from ousast.source.changes import change_since
from ousast.source.facts import Function
from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.model import MODULE_CODE
from ousast.workspace import Target


class ReviewTasks:
    def __init__(self, context: AuditContext) -> None:
        self._context = context
        self._cases: list[Case] = []
        self._others: list[Case] = []
        """With --since, the cases outside the change."""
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
        tree, leads = Tree(context.target), Leads(context.board)
        decided = Decisions(context.target, context.board).standing()
        cases, gone, notes = gather(tree, context.plan.sarif, leads.all(), decided)
        excluded = {case for case in cases if context.settings.excludes_function(case.lead.file, case.lead.function)}
        # What a review has paid for is kept, in case the setting changes back.
        kept = [case.lead for case in cases if case not in excluded or case.lead.standing is not Standing.UNREVIEWED]
        cases = [case for case in cases if case not in excluded]
        leads.replace_all([*kept, *gone])
        context.notes += notes
        workers = context.worker_sandbox()
        context.stop.on_abort.append(workers.cancel)
        proving = ProverContext(
            context.board, context.sandbox, workers, context.held, context.run.id, context.stop.ending, context.say
        )
        self._prover = Prover(tree, cases, proving)
        context.measurers.append(self._prover.measured)
        changed = context.changed
        self._cases = [case for case in cases if changed is None or _is_in(case, changed)]
        if context.change and changed is not None and any(map(language_of, context.change.lines)):
            self._others = [case for case in cases if not _is_in(case, changed)]
        context.leads = {case.lead.id for case in self._cases}
        context.say(f"Candidates for review: {len(self._cases)}")
        if PROVE not in context.plan.tasks:
            self._open_funnel(self._prover)
        return TaskStatus.DONE

    def _prove(self) -> TaskStatus:
        if not self._prover:
            return TaskStatus.UNFINISHED
        is_done = self._prover.try_markers(self._cases)
        self._context.details += self._prover.notes
        if self._others:  # A change can open a sink from afar, and trying costs nothing.
            self._prover.try_markers(self._others)
        self._open_funnel(self._prover)
        return TaskStatus.DONE if is_done else TaskStatus.UNFINISHED

    def _open_funnel(self, prover: Prover) -> None:
        context = self._context
        if context.model_plan and context.client:
            decided = Decisions(context.target, context.board).standing()
            can_run = BUILD in context.plan.tasks and ModelJob.AGENTS in context.plan.tasks
            # What a hunt of this Run has proven stays in its batch, so that a resumed hunt is asked the same.
            proven = {case for case, by in prover.proven().items() if (by.found_by, by.run) != (HUNTER, context.run.id)}
            cases = [
                case
                for case in self._cases
                if not (case in proven or case.lead.id in decided or (can_run and case.lead.needs_sanitizer))
            ]
            threat, threads = context.settings.threat, context.model_plan.agents
            paid = FunnelContext(
                context.client, context.run.id, threads, threat, context.stop.ending, context.say, prover
            )
            self._funnel = Funnel(prover.tree, cases, Leads(context.board), paid)
        self._record(prover)

    def _record(self, prover: Prover) -> None:
        prover.record()
        lead_runs.save(self._context.target, prover.lead_runs([*self._cases, *self._others]))

    def _triage(self) -> TaskStatus:
        return self._ended(self._funnel.triage()) if self._funnel else TaskStatus.UNFINISHED

    def _score(self) -> TaskStatus:
        scorer = self._context.model_plan and self._context.model_plan.scorer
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


def _is_in(case: Case, changed: set[Function]) -> bool:
    """Nothing says whether a scanner's result outside every function is new, so it counts as changed."""
    return case.function in changed or (case.function.name == MODULE_CODE and case.lead.origin.startswith("sarif"))


def hunts_ahead(target: Target, plan: Plan, sandbox: Sandbox) -> int:
    """How many each pass would make, for the leads that await review."""
    tree, board = Tree(target), open_board(target)
    tree.index.refresh()
    cases = gather(tree, plan.sarif, Leads(board).all()).cases
    changed = plan.since and set(change_since(target, sandbox, tree.index, plan.since).affected)
    decided = {*Decisions(target, board).standing(), *(lead.id for lead in Leads(board).all(Standing.PROVEN))}
    waiting = [case for case in cases if case.lead.standing is Standing.UNREVIEWED and case.lead.id not in decided]
    return len(batches([case for case in waiting if not plan.since or _is_in(case, changed or set())], CASES_PER_HUNT))
