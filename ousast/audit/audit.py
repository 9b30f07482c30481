"""Runs an audit: opens its Run, starts the Tasks of its plan, and gathers what they found."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from ousast.agents import agent_pool
from ousast.agents.backends import folders
from ousast.agents.model_plan import ModelPlan
from ousast.agents.model_run import stop_calls_with
from ousast.audit import cleaning
from ousast.audit.context import AuditContext
from ousast.audit.examining import examine
from ousast.audit.plan import BUILD, CANDIDATES, FACTS, FUZZ, PROVE, Plan
from ousast.audit.run_file import as_toml
from ousast.audit.runner_tasks import RunnerTasks
from ousast.board import forget_old_probes, open_board
from ousast.cards.cards import Cards
from ousast.coverage.native_survey import survey
from ousast.coverage.product import find_product
from ousast.errors import CannotRun, OusastError, UsageError
from ousast.findings.decisions import Decisions
from ousast.findings.results import Results
from ousast.report.progress import Progress
from ousast.report.recorder import Recorder
from ousast.report.state import AuditState
from ousast.runs.limits import Stopper
from ousast.runs.run import Run
from ousast.runs.task import Task, TaskStatus
from ousast.sandbox.local import Sandbox
from ousast.settings import named
from ousast.settings.target import TargetSettings, load_settings
from ousast.source import tree
from ousast.source.index import Index
from ousast.source.polyglot.files import is_foreign
from ousast.storage import digest, locked, write_atomically
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.audit.novelty import Novelty
    from ousast.sandbox.cluster.pool import Pool

_GRAVEST_FIRST = ("provider", "budget", "refused", "iterations", "wall")


def run_audit(
    target: Target, plan: Plan, model_plan: ModelPlan | None, *, isolated: bool, cluster: str | None = None
) -> AuditState:
    sandbox = Sandbox(target.folder / "jobs", isolated=isolated)
    settings = load_settings(target)
    if BUILD in plan.tasks or plan.since:
        sandbox.check()
    model_plan = model_plan and model_plan.checked(target.source)
    with ExitStack() as held:
        try:
            held.enter_context(locked(target.audit_lock, wait=False))
        except BlockingIOError:
            raise CannotRun(f"Another audit of {target.name} is running in this workspace.") from None
        if not (model_plan and model_plan.replaying):
            named.keep(target)
        cleaning.sweep(target)
        folders.sweep()
        pool = None if cluster is None else _join(cluster, target, plan, sandbox, held)
        run = held.enter_context(Run(target.workspace, _key(target, plan, model_plan), _code_key(target)))
        if plan.file != run.folder / "run.toml":
            write_atomically(run.folder / "run.toml", as_toml(target, plan, model_plan).encode(errors="replace"))
        return _Audit(target, settings, run, plan, model_plan, sandbox, pool, held).execute()


def _join(address: str, target: Target, plan: Plan, sandbox: Sandbox, held: ExitStack) -> "Pool":
    if FUZZ not in plan.tasks and PROVE not in plan.tasks:
        raise UsageError("A cluster fuzzes and proves leads, and this run does neither. Leave out --cluster.")
    from ousast.sandbox.cluster.pool import Pool  # Dask is an extra.

    pool = held.enter_context(closing(Pool(address, isolated=sandbox.isolated)))
    pool.check()
    return pool


def _key(target: Target, plan: Plan, model_plan: ModelPlan | None) -> str:
    """Return a hash of the options that must be the same for an interrupted Run to be resumed.

    Budgets are left out, so that the user can raise them and still resume.
    """
    if plan.file:
        return digest("plane", target.name, str(plan.file))
    kind = "replay" if model_plan and model_plan.replaying else "audit"
    return digest(
        kind,
        target.name,
        str(plan.wall),
        model_plan.names[model_plan.main_job] if model_plan else "",
        *filter(None, [plan.since]),
    )


def _code_key(target: Target) -> str:
    return tree.content_key(target.source, target.folder / "hashes.json", skips=is_foreign)


class _Audit:
    def __init__(
        self,
        target: Target,
        settings: TargetSettings,
        run: Run,
        plan: Plan,
        model_plan: ModelPlan | None,
        sandbox: Sandbox,
        pool: "Pool | None",
        held: ExitStack,
    ) -> None:
        stop = Stopper(plan.wall, run.elapsed_before)
        stop.on_abort.append(sandbox.cancel)
        self._recorder = Recorder(run, plan.since, is_replay=bool(model_plan and model_plan.replaying))
        self._progress = Progress(self._state, lambda: stop.elapsed, self._recorder.follow)
        client = model_plan and held.enter_context(model_plan.client(target, run, self._progress.say))
        if client:
            stop_calls_with(stop, client)
        say = self._progress.say
        self._context = AuditContext(
            target, settings, open_board(target), plan, run, sandbox, stop, held, say, model_plan, client, pool
        )
        self._novelty: Novelty | None = None
        self._running = RunnerTasks(self._context, before_fuzzing=self._compare_with_base)
        self._work = {FACTS: self._facts, **self._running.tasks}
        if CANDIDATES in plan.tasks:
            from ousast.audit.review_tasks import ReviewTasks  # A tree of C alone has no use for it.

            self._work |= ReviewTasks(self._context).tasks

    def execute(self) -> AuditState:
        context = self._context
        run, stop = context.run, context.stop
        forget_old_probes(context.board)
        self._recorder.begin(self._state())
        with self._progress, stop.watching():
            context.say(run.announcement)
            if context.model_plan:
                context.say(str(context.model_plan))
            if context.cluster:
                context.cluster.watch(context.say)
            try:
                run.execute(self._tasks(), stop.abort)
            except OusastError:
                # A run that never got going has nothing to resume, and must not use up the next one's time.
                run.finish("error", resumable=bool(self._running.services or run.ledger.spent().calls))
                raise
        reason = self._stop_reason()
        state = self._examined(self._state()._replace(stop_reason=reason, sessions=agent_pool.outcomes(run.ledger)))
        # To `audit`, a spent budget is a normal end, and the next night has a new one. A Run file's holds for all.
        can_go_on = bool(context.plan.file) and reason == "budget" and "wall" not in context.stop_reasons
        run.finish(reason, resumable=stop.interrupted or can_go_on)
        return self._recorder.end(state, context.say)

    def _examined(self, state: AuditState) -> AuditState:
        """Return the state with its coverage and, with --since, the findings that the code change is to blame for."""
        context, runner = self._context, self._running.native
        native = None
        if runner and context.product:
            native = survey(context.product, runner, context.new_sandbox(), was_fuzzed=FUZZ in context.plan.tasks)
        counted = None if context.stop.interrupted else self._compare_with_base()
        examination = examine(context, state.results, native, self._running.unbuilt)
        return state._replace(examination=examination, counted=counted)

    def _compare_with_base(self) -> set[str] | None:
        """With --since, return the ids of the findings that the change is to blame for, and note files that it broke.

        This may build the old revision. It is also called before fuzzing, so that such a build counts against the time
        limit.
        """
        if not self._novelty:
            return None
        native, campaign = self._running.native, self._running.campaign
        if native:
            self._context.broken_by_change = self._novelty.newly_unbuilt(native.build.manifest)
        return self._novelty.counted(self._state().results, native, campaign.suspects if campaign else {})

    def _tasks(self) -> list[Task]:
        plan, model_plan = self._context.plan, self._context.model_plan
        work, models = self._work, model_plan.names if model_plan else {}
        return [Task(name, work[name], plan.after(name), models.get(name), plan.follows(name)) for name in plan.tasks]

    def _stop_reason(self) -> str:
        context = self._context
        if context.stop.interrupted:
            return "interrupted"
        if context.model_plan and context.model_plan.replaying:
            return "replayed"
        if reason := next((reason for reason in _GRAVEST_FIRST if reason in context.stop_reasons), None):
            return reason
        if (self._running.unbuilt or self._running.services) and context.stop.elapsed > context.stop.wall:
            return "wall"
        return "unbuilt" if self._running.unbuilt and context.leads is None else "done"

    def _facts(self) -> TaskStatus:
        context = self._context
        context.stage = "reading the source"
        with closing(Index(context.target)) as index:
            index.refresh(context.stop.ending.is_set)
            context.product = find_product(context.target, index, context.settings)
            if since := context.plan.since:
                from ousast.audit.novelty import Novelty  # Only --since pays for these imports.
                from ousast.source.diffs.changes import change_since

                change = context.change = change_since(context.target, context.sandbox, index, since)
                sandbox = context.new_sandbox()  # The base may have to be built after the wall.
                context.stop.on_abort.append(lambda: sandbox.cancel() if context.stop.interrupted else None)
                self._novelty = Novelty(context, change, sandbox)
                context.say(f"Changed since {since}, with their callers: {len(change.affected)} functions")
        Decisions(context.target, context.board).check()
        return TaskStatus.DONE

    def _state(self) -> AuditState:
        context, native = self._context, self._running.native
        runners = dict.fromkeys([*filter(None, [native]), *(probes.runner for probes in self._running.services)])
        notes = [note for runner in runners for note in runner.notes]
        build_notes = native.build.manifest.notes if native else ()
        return AuditState(
            run=context.run.id,
            target=context.target,
            stage=context.stage,
            stop_reason=None,
            elapsed=context.stop.elapsed,
            wall=context.stop.wall,
            harnesses=self._running.harnesses(),
            edges=native.edges_covered() if native and not self._running.unbuilt else None,
            results=Results(context.target, context.board, context.leads if context.plan.since else None),
            cards=Cards(context.board).tally(),
            notes=[*context.notes, *(note for note in notes if note not in build_notes)],
            details=[*context.details, *build_notes],
            spend=context.run.ledger.spent(),
            ceiling=context.model_plan and context.model_plan.routes.ceiling,
            cluster=context.cluster.tally if context.cluster else None,
        )
