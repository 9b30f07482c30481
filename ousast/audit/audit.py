"""An audit is a Run of the Tasks in its plan."""

from contextlib import ExitStack, closing

from ousast.agents import crew
from ousast.agents.backends import folders
from ousast.audit.hiring import Hiring
from ousast.audit.native import Native
from ousast.audit.plan import BUILD, CANDIDATES, FACTS, Plan
from ousast.audit.run_file import as_toml
from ousast.audit.runner_plan import audited_language
from ousast.audit.setting import Setting
from ousast.audit.stopping import Stopper
from ousast.board.cards import Cards
from ousast.board.decisions import Decisions
from ousast.board.results import Results
from ousast.board.schema import open_board
from ousast.errors import CannotRun, OusastError
from ousast.models.live import LiveClient
from ousast.plane.run import Run
from ousast.plane.task import Status, Task
from ousast.probe.recipe import load_recipe
from ousast.report.progress import Progress
from ousast.report.recorder import Recorder
from ousast.report.state import AuditState
from ousast.sandbox.local import Sandbox
from ousast.source.index import Index
from ousast.storage import digest, locked, write_atomically
from ousast.workspace import Target

_GRAVEST_FIRST = ("provider", "budget", "refused", "iterations", "wall")


def run_audit(target: Target, plan: Plan, hiring: Hiring | None, *, isolated: bool) -> AuditState:
    sandbox = Sandbox(target.folder / "jobs", isolated=isolated)
    load_recipe(target)
    if BUILD in plan.tasks or plan.since:
        sandbox.check()
    hiring = hiring and hiring.checked(target.source)
    with ExitStack() as held:
        try:
            held.enter_context(locked(target.audit_lock, wait=False))
        except BlockingIOError:
            raise CannotRun(f"Another audit of {target.name} is running in this workspace.") from None
        sandbox.sweep()
        folders.sweep()
        run = held.enter_context(Run(target.workspace, _key(target, plan, hiring)))
        if plan.file != run.folder / "run.toml":
            write_atomically(run.folder / "run.toml", as_toml(target, plan, hiring).encode(errors="replace"))
        return _Audit(target, run, plan, hiring, sandbox, held).execute()


def _key(target: Target, plan: Plan, hiring: Hiring | None) -> str:
    """What must be the same for a Run to be resumed. Budgets are no part of it, so that they can be raised."""
    if plan.file:
        return digest("plane", target.name, str(plan.file))
    kind = "replay" if hiring and hiring.replaying else "audit"
    return digest(
        kind, target.name, str(plan.wall), hiring.names[hiring.main_job] if hiring else "", *filter(None, [plan.since])
    )


class _Audit:
    def __init__(
        self, target: Target, run: Run, plan: Plan, hiring: Hiring | None, sandbox: Sandbox, held: ExitStack
    ) -> None:
        stop = Stopper(plan.wall, run.elapsed_before)
        stop.on_abort.append(sandbox.cancel)
        self._recorder = Recorder(run, plan.since)
        self._progress = Progress(self._state, lambda: stop.elapsed, self._recorder.follow)
        client = hiring and held.enter_context(hiring.client(target, run, self._progress.say))
        if isinstance(client, LiveClient):
            stop.on_wind_down.append(client.stop_waiting)
            stop.on_abort.append(client.cancel)
        say = self._progress.say
        self._setting = Setting(target, open_board(target), plan, run, sandbox, stop, held, say, hiring, client)
        self._native = Native(self._setting, self._is_mostly_another_language)
        self._work = {FACTS: self._facts, **self._native.tasks}
        self._harnesses = self._native.harnesses
        if BUILD in plan.tasks and (language := audited_language(target)):
            from ousast.audit.running import Running  # A tree of C alone has no use for it.

            running = Running(self._setting, language)
            self._work, self._harnesses = self._work | running.tasks, running.harnesses
        if CANDIDATES in plan.tasks:
            from ousast.audit.reviewing import Reviewing  # A tree of C alone has no use for it.

            self._work |= Reviewing(self._setting).tasks

    def execute(self) -> AuditState:
        setting = self._setting
        run, stop = setting.run, setting.stop
        self._recorder.begin(self._state())
        with self._progress, stop.watching():
            setting.say(f"{'Resuming' if run.resumed else 'Starting'} run {run.id}")
            if setting.hiring:
                setting.say(str(setting.hiring))
            try:
                run.execute(self._tasks(), stop.abort)
            except OusastError:
                # A run that never got going has nothing to resume, and must not use up the next one's time.
                run.finish("error", resumable=bool(self._native.built or run.ledger.spent().calls))
                raise
        if stop.elapsed > stop.wall and not (stop.interrupted or self._native.built or setting.leads is not None):
            run.finish("wall", resumable=False)
            raise CannotRun("The time ran out before the build was done, so nothing was examined. Raise --wall.")
        reason = self._stop_reason()
        state = self._state()._replace(stop_reason=reason, sessions=crew.outcomes(run.ledger), changed=setting.changed)
        # To `audit`, a spent budget is a normal end, and the next night has a new one. A Run file's holds for all.
        can_go_on = bool(setting.plan.file) and reason == "budget" and "wall" not in setting.stop_reasons
        run.finish(reason, resumable=stop.interrupted or can_go_on)
        return self._recorder.end(state, setting.say)

    def _tasks(self) -> list[Task]:
        plan, hiring = self._setting.plan, self._setting.hiring
        work, models = self._work, hiring.names if hiring else {}
        return [Task(name, work[name], plan.after(name), models.get(name), plan.follows(name)) for name in plan.tasks]

    def _stop_reason(self) -> str:
        setting = self._setting
        if setting.stop.interrupted:
            return "interrupted"
        if setting.hiring and setting.hiring.replaying:
            return "replayed"
        return next((reason for reason in _GRAVEST_FIRST if reason in setting.stop_reasons), "done")

    def _facts(self) -> Status:
        setting = self._setting
        setting.stage = "reading the source"
        with closing(Index(setting.target)) as index:
            index.refresh(setting.stop.ending.is_set)
            if setting.plan.since:
                from ousast.source.changes import changed_functions

                setting.changed = changed_functions(setting.target, setting.sandbox, index, setting.plan.since)
                setting.say(f"Changed since {setting.plan.since}, with their callers: {len(setting.changed)} functions")
        Decisions(setting.target, setting.board).check()
        return Status.DONE

    def _is_mostly_another_language(self) -> bool:
        if CANDIDATES not in self._setting.plan.tasks:
            return False
        from ousast.source.leads import languages

        with closing(Index(self._setting.target)) as index:
            lines = languages(self._setting.target, index)
        return 2 * lines.get("c", 0) < sum(lines.values())

    def _state(self) -> AuditState:
        setting, built = self._setting, self._native.built
        return AuditState(
            run=setting.run.id,
            target=setting.target,
            stage=setting.stage,
            stop_reason=None,
            elapsed=setting.stop.elapsed,
            wall=setting.stop.wall,
            harnesses=self._harnesses(),
            edges=built[0].bench.coverage.total() if built else None,
            results=Results(setting.target, setting.board, setting.leads if setting.plan.since else None),
            cards=Cards(setting.board).tally(),
            notes=[*setting.notes, *(built[0].bench.notes if built else ())],
            spend=setting.run.ledger.spent(),
            ceiling=setting.hiring and setting.hiring.routes.ceiling,
            lacks_its_c=self._native.gave_up,
        )
