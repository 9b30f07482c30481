"""An audit is a Run of Tasks: facts, build, fuzz and, if a model is named, recipe, agents and verify."""

from collections.abc import Callable
from contextlib import ExitStack

from ousast.agents import crew, mechanic, verifier
from ousast.agents.backends import folders
from ousast.agents.replaying import replay_agents
from ousast.audit.campaign import Campaign
from ousast.audit.hiring import Hiring
from ousast.audit.stopping import Stopper
from ousast.board.bench import open_bench
from ousast.board.cards import Cards
from ousast.board.crashes import Crashes
from ousast.board.dealing.dealer import Dealer
from ousast.board.schema import open_board
from ousast.board.workshop import Workshop
from ousast.errors import BuildFailed, CannotRun, OusastError
from ousast.models.jobs import Job
from ousast.models.live import LiveClient
from ousast.models.replay import ReplayClient
from ousast.plane.run import Run
from ousast.plane.task import Status, Task
from ousast.probe.recipe import load_recipe
from ousast.report.progress import Progress
from ousast.report.state import AuditState, HarnessState
from ousast.sandbox.local import Sandbox
from ousast.source.index import Index
from ousast.storage import digest, locked
from ousast.workspace import Target

_POLL_SECONDS = 0.1


def run_audit(target: Target, wall: float, hiring: Hiring | None, *, isolated: bool) -> AuditState:
    sandbox = Sandbox(target.folder / "jobs", isolated=isolated)
    load_recipe(target)
    sandbox.check()
    hiring = hiring and hiring.checked(target.source)
    with ExitStack() as held:
        try:
            held.enter_context(locked(target.audit_lock, wait=False))
        except BlockingIOError:
            raise CannotRun(f"Another audit of {target.name} is running in this workspace.") from None
        sandbox.sweep()
        folders.sweep()
        kind = "replay" if hiring and hiring.replaying else "audit"
        key = digest(kind, target.name, str(wall), hiring.names[Job.AGENTS] if hiring else "")
        run = held.enter_context(Run(target.workspace, key))
        return _Audit(target, run, wall, hiring, sandbox, held).execute()


class _Audit:
    def __init__(
        self, target: Target, run: Run, wall: float, hiring: Hiring | None, sandbox: Sandbox, held: ExitStack
    ) -> None:
        self._target = target
        self._run = run
        self._hiring = hiring
        self._held = held
        self._sandbox = sandbox
        self._fuzzing_sandbox = Sandbox(sandbox.scratch, isolated=sandbox.isolated)
        self._trouble: mechanic.Trouble | None = None
        self._stop = Stopper(wall, run.elapsed_before)
        self._stop.on_wind_down.append(self._fuzzing_sandbox.cancel)
        self._stop.on_abort.append(sandbox.cancel)
        self._board = open_board(target)
        self._progress = Progress(self._state, lambda: self._stop.elapsed)
        self._client = hiring and held.enter_context(hiring.client(target, run, self._progress.say))
        if isinstance(self._client, LiveClient):
            self._stop.on_wind_down.append(self._client.stop_waiting)
            self._stop.on_abort.append(self._client.cancel)
        self._mechanic = self._client and mechanic.Mechanic(target, sandbox, self._client, self._progress.say)
        self._filing: set[Callable[[], Status]] = set()
        self._stop_reason: str | None = None
        self._stage = "starting"
        self._built: tuple[Workshop, Campaign] | None = None

    def execute(self) -> AuditState:
        with self._progress, self._stop.watching():
            self._progress.say(f"{'Resuming' if self._run.resumed else 'Starting'} run {self._run.id}")
            if self._hiring:
                self._progress.say(str(self._hiring))
            try:
                self._run.execute(self._tasks(), self._stop.abort)
            except OusastError:
                # A run that never got going has nothing to resume, and must not use up the next one's time.
                self._run.finish("error", resumable=bool(self._built or self._run.ledger.spent().calls))
                raise
        if not self._built and not self._stop.interrupted:
            self._run.finish("wall", resumable=False)
            raise CannotRun("The time ran out before the build was done, so nothing was examined. Raise --wall.")
        self._stop_reason = "interrupted" if self._stop.interrupted else self._stop_reason or "wall"
        state = self._state()._replace(sessions=crew.outcomes(self._run.ledger))
        self._run.finish(self._stop_reason, resumable=self._stop.interrupted)
        return state

    def _tasks(self) -> list[Task]:
        free = [Task("facts", self._facts), Task("build", self._build, ("facts",))]
        if not self._hiring:
            return [*free, Task("fuzz", self._fuzz, ("build",))]
        models = self._hiring.names
        built = (Job.RECIPE,)
        return [
            *free,
            Task(Job.RECIPE, self._recipe, ("build",), models[Job.RECIPE]),
            *([] if self._hiring.replaying else [Task("fuzz", self._files_crashes(self._fuzz), built)]),
            Task(Job.AGENTS, self._files_crashes(self._agents), built, models[Job.AGENTS]),
            Task(Job.VERIFY, self._verify, built, models[Job.VERIFY]),
        ]

    def _files_crashes(self, work: Callable[[], Status]) -> Callable[[], Status]:
        """Marks a Task whose end the verifier waits for."""

        def marked() -> Status:
            try:
                return work()
            finally:
                self._filing.remove(work)

        self._filing.add(work)
        return marked

    def _facts(self) -> Status:
        self._stage = "reading the source"
        Index(self._target).refresh(self._stop.ending.is_set)
        return Status.DONE

    def _build(self) -> Status:
        if self._stop.ending.is_set():
            return Status.UNFINISHED
        self._stage = "building"
        self._trouble = self._mechanic.trouble() if self._mechanic else None
        if self._trouble:
            return Status.FAILED
        self._open()
        return Status.DONE

    def _recipe(self) -> Status:
        if not (self._mechanic and self._trouble):
            return Status.DONE if self._built else Status.UNFINISHED
        self._stage = "looking for a recipe"
        mended = self._mechanic.mend(self._trouble)
        if self._trouble.fatal and not mended:
            raise BuildFailed(self._trouble.complaint)
        self._open()
        return Status.DONE if mended else Status.FAILED

    def _open(self) -> None:
        opening = open_bench(self._target, self._sandbox, self._progress.say, may_be_bare=bool(self._hiring))
        bench = self._held.enter_context(opening)
        bench.make_room = self._fuzzing_sandbox.paused
        workshop = Workshop(bench)
        if not bench.prober.harnesses and not workshop.interface.functions:
            raise bench.nothing_to_run()
        self._built = workshop, Campaign(bench, self._run.id, self._fuzzing_sandbox)

    def _fuzz(self) -> Status:
        if not self._built:
            return Status.UNFINISHED
        workshop, campaign = self._built
        self._stage = "fuzzing"
        self._progress.say(f"Fuzzing {len(workshop.bench.prober.harnesses)} harnesses")
        campaign.run(self._stop.started + self._stop.wall - min(2.0, self._stop.wall / 30), self._stop.ending)
        return Status.UNFINISHED if self._stop.interrupted else Status.DONE

    def _agents(self) -> Status:
        if not (self._built and self._hiring and self._client):
            return Status.UNFINISHED
        workshop, campaign = self._built
        if isinstance(self._client, ReplayClient):
            self._stage = "replaying"
            replay_agents(workshop, self._client, self._run.id, self._stop.ending)
            self._stop_reason = "replayed"
            return Status.DONE
        coverage = workshop.bench.coverage
        dealer = Dealer(workshop, self._hiring.strategy)
        while workshop.bench.in_service() and not (coverage.total() and self._fuzzer_has_had_its_turn(campaign)):
            if self._stop.ending.wait(_POLL_SECONDS):
                return Status.UNFINISHED
        self._stage = "fuzzing, agents at work"
        agents = crew.Crew(
            workshop, dealer, self._client, self._run, self._stop.ending, self._progress.say, self._stop.abort
        )
        self._stop_reason = stop = agents.work(self._hiring.agents, self._hiring.iterations, self._hiring.strategy)
        self._stage = "fuzzing"
        if self._hiring.iterations or not workshop.bench.in_service():
            self._stop.wind_down()
        elif stop is not crew.Stop.WALL:
            self._progress.say(f"The agents have stopped ({stop}); fuzzing goes on")
        if stop is crew.Stop.PROVIDER:
            return Status.FAILED
        outcomes = crew.outcomes(self._run.ledger)
        left_undone = stop is crew.Stop.BUDGET or outcomes["refused"] or outcomes.keys() == {"interrupted"}
        return Status.UNFINISHED if left_undone or self._stop.interrupted else Status.DONE

    def _verify(self) -> Status:
        if not (self._built and self._client):
            return Status.UNFINISHED
        checked_all = verifier.Verifier(self._built[0], self._client, self._progress.say).work(lambda: not self._filing)
        return Status.DONE if checked_all and not self._stop.interrupted else Status.UNFINISHED

    def _fuzzer_has_had_its_turn(self, campaign: Campaign) -> bool:
        return campaign.schedule.levelled_off() or self._stop.elapsed > self._stop.wall / 4

    def _state(self) -> AuditState:
        harnesses, edges, notes = [], 0, []
        if self._built:
            workshop, campaign = self._built
            coverage = workshop.bench.coverage
            edges, notes = coverage.total(), workshop.bench.notes
            harnesses = [
                HarnessState(
                    one.harness.name, one.harness.entry, coverage.edges(one.harness).bit_count(), one.executions
                )
                for one in campaign.schedule.accounts
            ]
        return AuditState(
            run=self._run.id,
            target=self._target,
            stage=self._stage,
            stop_reason=self._stop_reason,
            elapsed=self._stop.elapsed,
            wall=self._stop.wall,
            harnesses=harnesses,
            edges=edges,
            crashes=Crashes(self._target, self._board),
            cards=Cards(self._board).tally(),
            notes=notes,
            spend=self._run.ledger.spent(),
            ceiling=self._hiring and self._hiring.routes.ceiling,
        )
