"""The Tasks for C and C++: build, recipe, fuzz, agents and verify."""

import threading
from collections.abc import Callable

from ousast.agents import agent_pool, recipe_writer, verifier
from ousast.agents.replaying import replay_agents
from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, FUZZ
from ousast.cards.driver_admission import DriverAdmission
from ousast.cards.writer import CardWriter
from ousast.coverage.native import compiled_lines
from ousast.coverage.obstacles import Obstacle, failed_build
from ousast.errors import BuildFailed, CannotRun
from ousast.findings.native_probes import NativeProbes, open_native_probes
from ousast.fuzz.campaign import Campaign
from ousast.models.jobs import ModelJob
from ousast.models.replay import ReplayClient
from ousast.report.state import HarnessState
from ousast.runs.task import TaskStatus
from ousast.sandbox.local import Sandbox
from ousast.settings.target import advice
from ousast.source.tree import C_FAMILY

_POLL_SECONDS = 0.1
_OUT_OF_TIME = Obstacle("The time ran out before the build was done.", "Raise --wall.", is_gap=True)
_NO_HARNESS = Obstacle("No program, driver or public function could be given input.", is_gap=True)


class NativeTasks:
    def __init__(self, context: AuditContext, before_fuzzing: Callable[[], object]) -> None:
        self._context = context
        self._before_fuzzing = before_fuzzing
        self._fuzzing_sandbox, self._measuring_sandbox = _another_sandbox(context), _another_sandbox(context)
        self._ending = threading.Event()
        self._recipe_writer = None
        if context.client and ModelJob.RECIPE in context.plan.tasks:
            self._recipe_writer = recipe_writer.RecipeWriter(
                context.target, context.sandbox, context.client, context.say
            )
        self._trouble: recipe_writer.Trouble | None = None
        self.probes: NativeProbes | None = None
        """The build, even if it has no harness."""
        self.unbuilt: Obstacle | None = None
        """Why there is nothing to fuzz, if the build failed or gave no harness."""
        self.built: tuple[DriverAdmission, Campaign] | None = None
        self.tasks: dict[str, Callable[[], TaskStatus]] = {
            BUILD: self._build,
            ModelJob.RECIPE: self._recipe,
            FUZZ: self._fuzz,
            ModelJob.AGENTS: self._agents,
            ModelJob.VERIFY: self._verify,
        }
        context.stop.on_wind_down.append(self._wind_down)
        context.stop.on_abort.append(self._measuring_sandbox.cancel)

    def harnesses(self) -> list[HarnessState]:
        if not self.built:
            return []
        admission, campaign = self.built
        edges = admission.probes.coverage.edges
        return [
            HarnessState(one.harness.name, one.harness.entry, edges(one.harness).bit_count(), one.executions)
            for one in campaign.schedule.accounts
        ]

    def _wind_down(self) -> None:
        self._ending.set()
        self._fuzzing_sandbox.cancel()

    def _build(self) -> TaskStatus:
        self.unbuilt = _OUT_OF_TIME
        if self._ending.is_set():
            return TaskStatus.UNFINISHED
        self._context.stage = "building"
        self._trouble = self._recipe_writer.trouble() if self._recipe_writer else None
        return TaskStatus.FAILED if self._trouble else self._open()

    def _recipe(self) -> TaskStatus:
        if not (self._recipe_writer and self._trouble):
            return TaskStatus.DONE if self.built else TaskStatus.UNFINISHED
        self._context.stage = "looking for a recipe"
        mended = self._recipe_writer.mend(self._trouble)
        if self._trouble.fatal and not mended:
            return self._give_up(BuildFailed(self._trouble.complaint))
        opened = self._open()
        return opened if mended else TaskStatus.FAILED

    def _open(self) -> TaskStatus:
        context = self._context
        changed = [function for function in context.changed or () if function.file.endswith(C_FAMILY)]
        try:
            opening = open_native_probes(
                context.target, context.sandbox, context.say, may_be_bare=True, changed=changed
            )
            admission = DriverAdmission(probes := context.held.enter_context(opening))
        except CannotRun as error:
            return self._give_up(error)
        compiled_lines(probes.runner.build, context.sandbox)  # It is needed at the end, and must come out of the wall.
        self.probes, self.unbuilt = probes, None
        if not (probes.runner.harnesses or (ModelJob.AGENTS in context.plan.tasks and admission.interface.functions)):
            self._say_in_full(probes.nothing_to_run())
            self.unbuilt = _NO_HARNESS
            return TaskStatus.FAILED
        probes.make_room = self._fuzzing_sandbox.paused
        edited = [function for function in changed if context.change and function in context.change.edited]
        campaign = Campaign(probes, context.run.id, self._fuzzing_sandbox, self._measuring_sandbox, edited or changed)
        self.built = admission, campaign
        return TaskStatus.DONE

    def _give_up(self, error: CannotRun) -> TaskStatus:
        """The audit goes on with the other languages, and ends with a summary that says what was not examined."""
        context = self._context
        if not (isinstance(error, BuildFailed) or CANDIDATES in context.plan.tasks):
            raise error
        self._say_in_full(error)
        context.details.append(f"The C and C++ code was not examined: {' '.join(str(error).split())}")
        self.unbuilt = failed_build(str(error).replace(advice(context.target), "").strip())
        return TaskStatus.FAILED

    def _say_in_full(self, error: CannotRun) -> None:
        for line in str(error).splitlines():
            self._context.say(line)

    def _fuzz(self) -> TaskStatus:
        if not self.built:
            return TaskStatus.UNFINISHED
        (admission, campaign), context = self.built, self._context
        self._before_fuzzing()
        context.stage = "fuzzing"
        context.say(f"Fuzzing {len(admission.probes.runner.harnesses)} harnesses")
        campaign.run(context.stop.started + context.stop.wall - min(2.0, context.stop.wall / 30), self._ending)
        context.stop_reasons.append(agent_pool.StopReason.WALL)
        return TaskStatus.UNFINISHED if context.stop.interrupted else TaskStatus.DONE

    def _agents(self) -> TaskStatus:
        context = self._context
        if not (self.built and context.model_plan and context.client):
            return TaskStatus.UNFINISHED
        admission, campaign = self.built
        if isinstance(context.client, ReplayClient):
            context.stage = "replaying"
            replay_agents(admission, context.client, context.run.id, self._ending)
            return TaskStatus.DONE

        def is_fuzzing() -> bool:
            return FUZZ in context.plan.tasks and bool(admission.probes.in_service())

        dealer = CardWriter(admission, context.model_plan.strategy, context.changed)
        had_begun = bool(
            agent_pool.sessions(context.run.ledger)
        )  # Then a resumed Run has waited for the fuzzer before.
        while is_fuzzing() and not (
            admission.probes.coverage.total() and (had_begun or self._fuzzer_has_had_its_turn(campaign))
        ):
            if self._ending.wait(_POLL_SECONDS):
                return TaskStatus.UNFINISHED
        context.stage = "fuzzing, agents at work"
        agents = agent_pool.AgentPool(
            admission, dealer, context.client, context.run, self._ending, context.say, context.stop.abort, is_fuzzing
        )
        stop = agents.work(context.model_plan.agents, context.model_plan.iterations, context.model_plan.strategy)
        context.stop_reasons.append(stop)
        context.stage = "fuzzing"
        if context.model_plan.iterations or not is_fuzzing():
            self._wind_down()
        elif stop is not agent_pool.StopReason.WALL:
            context.say(f"The agents have stopped ({stop}); fuzzing goes on")
        return context.agents_status(stop)

    def _verify(self) -> TaskStatus:
        context = self._context
        if not (self.built and context.client):
            return TaskStatus.UNFINISHED
        checker = verifier.Verifier(self.built[0], context.client, context.say)
        checked_all = checker.work(lambda: not context.run.more_may_come(ModelJob.VERIFY))
        return TaskStatus.DONE if checked_all and not context.stop.interrupted else TaskStatus.UNFINISHED

    def _fuzzer_has_had_its_turn(self, campaign: Campaign) -> bool:
        stop = self._context.stop
        return campaign.schedule.levelled_off() or stop.elapsed > stop.wall / 4


def _another_sandbox(context: AuditContext) -> Sandbox:
    if context.cluster:
        from ousast.sandbox.cluster.remote import RemoteSandbox  # Dask is an extra.

        return RemoteSandbox(context.sandbox.scratch, context.cluster)
    return context.new_sandbox()
