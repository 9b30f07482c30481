"""The Tasks that build and run the target, for all its runners: build, recipe, fuzz, agents and verify."""

import threading
from collections.abc import Callable
from functools import partial

from ousast.agents import agent_pool, recipe_writer, verifier
from ousast.agents.agent_pool import StopReason, replay_agents
from ousast.audit.context import AuditContext
from ousast.audit.languages import TreeLanguages
from ousast.audit.plan import BUILD, CANDIDATES, FUZZ
from ousast.cards.writer import CardWriter
from ousast.coverage.native import compiled_lines
from ousast.coverage.obstacles import Obstacle, failed_build
from ousast.errors import BuildFailed, CannotRun
from ousast.findings.probes import ProbeService, nothing_to_run, open_probes
from ousast.fuzz.campaign import Campaign
from ousast.models.jobs import ModelJob
from ousast.report.state import HarnessState
from ousast.runners import registry
from ousast.runners.fuzzer import FuzzOptions
from ousast.runners.harness import NATIVE
from ousast.runners.native.runner import NativeRunner
from ousast.runners.runner import Runner
from ousast.runners.testcases import advice as language_advice
from ousast.runs.task import TaskStatus
from ousast.settings.target import advice
from ousast.source.facts import Function
from ousast.source.tree import C_FAMILY
from ousast.text import harmless

_POLL_SECONDS = 0.1
_OUT_OF_TIME = Obstacle("The time ran out before the build was done.", "Raise --wall.", is_gap=True)
_NO_HARNESS = Obstacle("No program, driver or public function could be given input.", is_gap=True)


class RunnerTasks:
    def __init__(self, context: AuditContext, before_fuzzing: Callable[[], object]) -> None:
        self._context = context
        self._before_fuzzing = before_fuzzing
        self._names: list[str] = []
        self._fuzzable: set[str] = set()
        if BUILD in context.plan.tasks:
            languages, models = TreeLanguages(context.target), context.model_plan
            insists = bool(models and (models.iterations or models.strategy or models.replaying))
            self._names = languages.to_build(has_agents=ModelJob.AGENTS in context.plan.tasks, insists=insists)
            self._fuzzable = set(filter(languages.can_fuzz, self._names))
        self._services: dict[str, ProbeService | None] = {}
        self._opening = {name: threading.Lock() for name in self._names}
        self._fuzzing_sandbox, self._measuring_sandbox = context.worker_sandbox(), context.worker_sandbox()
        self._ending = threading.Event()
        self._recipe_writer = None
        if context.client and ModelJob.RECIPE in context.plan.tasks and NATIVE in self._names:
            self._recipe_writer = recipe_writer.RecipeWriter(
                context.target, context.sandbox, context.client, context.say
            )
        self._trouble: recipe_writer.Trouble | None = None
        self.native: NativeRunner | None = None
        """The runner of the tree's C and C++ once that is built, even if the build has no harness."""
        self.unbuilt: Obstacle | None = None
        """Why there is no C or C++ to fuzz, if its build failed or gave no harness."""
        self.campaign: Campaign | None = None
        self.tasks: dict[str, Callable[[], TaskStatus]] = {
            BUILD: self._build,
            ModelJob.RECIPE: self._recipe,
            FUZZ: self._fuzz,
            ModelJob.AGENTS: self._agents,
            ModelJob.VERIFY: self._verify,
        }
        context.stop.on_wind_down.append(self._wind_down)
        context.stop.on_abort.append(self._measuring_sandbox.cancel)

    @property
    def services(self) -> list[ProbeService]:
        """The probe service of each runner that has something to run."""
        return list(filter(None, map(self._services.get, self._names)))

    def harnesses(self) -> list[HarnessState]:
        return [
            HarnessState(one.harness.name, one.harness.entry, one.fuzzer.edges_reached(one.harness), one.executions)
            for one in (self.campaign.progress() if self.campaign else ())
        ]

    def _wind_down(self) -> None:
        self._ending.set()
        self._fuzzing_sandbox.cancel()

    def _build(self) -> TaskStatus:
        if NATIVE in self._names:
            self.unbuilt = _OUT_OF_TIME
        if self._ending.is_set():
            return TaskStatus.UNFINISHED
        context, tasks = self._context, self._context.plan.tasks
        context.stage = "building"
        options = FuzzOptions(self._fuzzing_sandbox, self._measuring_sandbox, self._most_changed())
        self.campaign = Campaign(context.run.id, options, self._lines_of)
        first, *others = self._names = [name for name in self._names if self._is_asked_about(name)]
        # The other runners are built while the first is fuzzed, or else when the agents need them.
        for name in others:
            if name in self._fuzzable and FUZZ in tasks:
                self.campaign.add_later(partial(self._service, name))
            elif ModelJob.AGENTS not in tasks:
                self._service(name)
        self._trouble = self._recipe_writer.trouble() if self._recipe_writer else None
        return TaskStatus.DONE if not self._trouble and self._open_first(first) else TaskStatus.FAILED

    def _is_asked_about(self, name: str) -> bool:
        """With --since, a runner other than the first is built only if the change touches its files."""
        change = self._context.change
        if not change or name == self._names[0]:
            return True
        return any(registry.is_input_of(name, path) and change.touches(path) for path in change.base.differing())

    def _lines_of(self, runner: Runner) -> int:
        files = self._context.product.files if self._context.product else {}
        return sum(len(file.lines) for path, file in files.items() if runner.covers(path))

    def _recipe(self) -> TaskStatus:
        if not (self._recipe_writer and self._trouble):
            return TaskStatus.DONE if self._services.get(NATIVE) else TaskStatus.UNFINISHED
        self._context.stage = "looking for a recipe"
        mended = self._recipe_writer.mend(self._trouble)
        if self._trouble.fatal and not mended:
            self._give_up(NATIVE, BuildFailed(self._trouble.complaint))
            return TaskStatus.FAILED
        return TaskStatus.DONE if self._open_first(NATIVE) and mended else TaskStatus.FAILED

    def _open_first(self, name: str) -> bool:
        if (probes := self._service(name)) and self.campaign and name in self._fuzzable:
            self.campaign.add(probes)
        return probes is not None

    def _service(self, name: str) -> ProbeService | None:
        """Return the runner's probe service, building the runner on the first call.

        Return None if it has nothing to run.
        """
        with self._opening[name]:
            if name not in self._services:
                self._services[name] = self._open(name)
            return self._services[name]

    def _open(self, name: str) -> ProbeService | None:
        context = self._context
        changed = [function for function in context.changed or () if function.file.endswith(C_FAMILY)]
        try:
            opening = open_probes(
                context.target, context.sandbox, context.say, runner=name, needs_harness=False, changed=changed
            )
            probes = context.held.enter_context(opening)
        except CannotRun as error:
            self._give_up(name, error)
            return None
        if isinstance(probes.runner, NativeRunner) and not self._take_native(probes.runner):
            return None
        probes.make_room = self._fuzzing_sandbox.paused
        context.measurers.append(probes.runner.lines_run)
        return probes

    def _take_native(self, runner: NativeRunner) -> bool:
        """Keep this C and C++ runner, and return whether its build has a harness or an agent could write one."""
        context = self._context
        compiled_lines(runner.build, context.sandbox)  # It is needed at the end, and must come out of the wall.
        self.native, self.unbuilt = runner, None
        if not (runner.harnesses or (ModelJob.AGENTS in context.plan.tasks and runner.interface.functions)):
            self._say_in_full(nothing_to_run(runner))
            self.unbuilt = _NO_HARNESS
        return not self.unbuilt

    def _most_changed(self) -> list[Function]:
        """Return the functions that fuzzing should favour with --since: those that were edited.

        If none was, the affected functions, such as callers, stand in. C and C++ are decided apart from other
        languages.
        """
        change, chosen = self._context.change, []
        for is_c in (True, False):
            changed = [one for one in self._context.changed or () if one.file.endswith(C_FAMILY) == is_c]
            chosen += [one for one in changed if change and one in change.edited] or changed
        return chosen

    def _give_up(self, name: str, error: CannotRun) -> None:
        """Record that a runner could not be started, so that the audit goes on and its summary reports the gap.

        The error is raised instead if the audit has no leads to look for, unless it is a failed build of C or C++.
        """
        context = self._context
        is_broken_c = name == NATIVE and isinstance(error, BuildFailed)
        if not (is_broken_c or CANDIDATES in context.plan.tasks):
            raise error
        if name != NATIVE:
            context.runner_gaps.append(f"No {name} testcase was run: {self._with_remedy(error)}")
            return
        self._say_in_full(error)
        context.details.append(f"The C and C++ code was not examined: {' '.join(str(error).split())}")
        self.unbuilt = failed_build(str(error).replace(advice(context.target), "").strip())

    def _with_remedy(self, error: CannotRun) -> str:
        """Return the error's text. Advice is added to a build failure, unless it already says what to install."""
        text, settings_file = harmless(" ".join(str(error).split())), self._context.target.settings_file
        if isinstance(error, BuildFailed) and language_advice.INSTALL not in text:
            return f"{text.rstrip('.')}. Mend that, or set `build` or `env` under [runner] in {settings_file}."
        return text

    def _say_in_full(self, error: CannotRun) -> None:
        for line in str(error).splitlines():
            self._context.say(line)

    def _fuzz(self) -> TaskStatus:
        context, campaign, stop = self._context, self.campaign, self._context.stop
        if not (campaign and campaign.is_busy):
            return TaskStatus.UNFINISHED
        self._before_fuzzing()
        context.stage = "fuzzing"
        campaign.run(stop.started + stop.wall - min(2.0, stop.wall / 30), self._ending, context.say)

        context.runner_gaps += campaign.gaps
        context.notes += campaign.notes
        if campaign.was_cut_short:
            context.stop_reasons.append(StopReason.WALL)
        if campaign.left_untried and not stop.interrupted:
            context.notes.append(f"Time ran out before {campaign.left_untried}. Raise --wall.")
        if campaign.gaps:
            return TaskStatus.FAILED
        return TaskStatus.UNFINISHED if campaign.left_untried or stop.interrupted else TaskStatus.DONE

    def _agents(self) -> TaskStatus:
        context, model_plan = self._context, self._context.model_plan
        services = [] if self._ending.is_set() else [*filter(None, map(self._service_for_agents, self._names))]
        if not (services and model_plan and context.client):
            return TaskStatus.UNFINISHED
        if model_plan.replaying:
            context.stage = "replaying"
            replay_agents(services, context.client, context.run.id, self._ending)
            return TaskStatus.DONE

        writer = CardWriter(services, model_plan.strategy, context.changed)
        context.notes += writer.notes
        # A resumed Run whose agents had begun has waited for the fuzzer already.
        had_begun = bool(agent_pool.sessions(context.run.ledger))
        while self._is_fuzzing() and not self._fuzzer_has_had_its_turn(had_begun):
            if self._ending.wait(_POLL_SECONDS):
                return TaskStatus.UNFINISHED
        context.stage = "fuzzing, agents at work" if self._is_fuzzing() else "agents at work"
        pool = agent_pool.AgentPool(
            services,
            writer,
            context.client,
            context.run,
            self._ending,
            context.say,
            context.stop.abort,
            self._is_fuzzing,
        )
        reason = pool.work(model_plan.agents, model_plan.iterations, model_plan.strategy)
        if model_plan.iterations or reason is not StopReason.ITERATIONS:
            context.stop_reasons.append(reason)
        if model_plan.iterations or not self._is_fuzzing():
            self._wind_down()
        elif reason is not StopReason.WALL:
            context.stage = "fuzzing"
            context.say(f"The agents have stopped ({reason}); fuzzing goes on")
        return context.agents_status(reason)

    def _service_for_agents(self, name: str) -> ProbeService | None:
        """Return the runner's probe service, building it if need be.

        C and C++ are never built here, since an earlier Task has already tried that, perhaps with a model's help.
        """
        return self._services.get(NATIVE) if name == NATIVE else self._service(name)

    def _verify(self) -> TaskStatus:
        context = self._context
        if not (self.native and (probes := self._services.get(NATIVE)) and context.client):
            return TaskStatus.UNFINISHED
        checker = verifier.Verifier(probes, self.native, context.client, context.say)
        checked_all = checker.work(lambda: not context.run.more_may_come(ModelJob.VERIFY))
        return TaskStatus.DONE if checked_all and not context.stop.interrupted else TaskStatus.UNFINISHED

    def _is_fuzzing(self) -> bool:
        return FUZZ in self._context.plan.tasks and self.campaign is not None and self.campaign.is_busy

    def _fuzzer_has_had_its_turn(self, had_begun: bool) -> bool:
        """Return whether the fuzzer has run long enough for agents to start.

        They wait so that no tokens are spent on bugs that fuzzing finds quickly.
        """
        native, stop = self._services.get(NATIVE), self._context.stop
        if native and native.in_service() and not native.runner.edges_covered():
            return False  # The cards of C are written from its coverage.
        return (
            had_begun or stop.elapsed > stop.wall / 4 or (self.campaign is not None and self.campaign.has_levelled_off)
        )
