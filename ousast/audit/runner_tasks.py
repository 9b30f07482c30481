"""The Tasks for a tree that has a runner: build, fuzz and agents."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from ousast.agents import agent_pool
from ousast.agents.replaying import replay_agents
from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, FUZZ
from ousast.cards.strategies.entries import EntryDealer
from ousast.cards.strategy import Strategy
from ousast.errors import BuildFailed, Cancelled, CannotRun
from ousast.findings.confirm import Finder
from ousast.findings.probes import ProbeRequest
from ousast.findings.runner_probes import FUZZER, RunnerProbes, open_runner_probes
from ousast.findings.verdict import VerdictKind
from ousast.models.jobs import ModelJob
from ousast.models.replay import ReplayClient
from ousast.report.state import HarnessState
from ousast.runners.measured import Measured
from ousast.runners.testcases import advice
from ousast.runners.testcases.fuzzing import Fuzzer, fuzzer_for
from ousast.runners.testcases.lines import LineLog
from ousast.runs.task import TaskStatus
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import Language
from ousast.source.caps import harmless
from ousast.source.index import Index
from ousast.workspace import Target

_FIRST_STINT_SECONDS = 1
_LONGEST_STINT_SECONDS = 256
_SECONDS_TO_MEASURE = 2
"""A stint ends this long before the wall, so that its corpus is kept and its lines are noted."""


class RunnerTasks:
    def __init__(self, context: AuditContext, language: Language) -> None:
        self._context = context
        self._language = language
        self._fuzzing_sandbox = context.new_sandbox()
        self._ending = threading.Event()
        self._first_round = threading.Event()
        self._executions = Counter[str]()
        self._probes: RunnerProbes | None = None
        self.tasks: dict[str, Callable[[], TaskStatus]] = {
            BUILD: self._build,
            FUZZ: self._fuzz,
            ModelJob.AGENTS: self._agents,
        }
        context.stop.on_wind_down.append(self._wind_down)

    def harnesses(self) -> list[HarnessState]:
        return [HarnessState(name, name, 0, count) for name, count in list(self._executions.items())]

    def _wind_down(self) -> None:
        self._ending.set()
        self._fuzzing_sandbox.cancel()

    def _build(self) -> TaskStatus:
        context = self._context
        context.stage = "building"
        try:
            opening = open_runner_probes(context.target, context.sandbox, context.say, self._language)
            self._probes = context.held.enter_context(opening)
        except CannotRun as error:
            if CANDIDATES not in context.plan.tasks:
                raise
            context.runner_gaps.append(f"No testcase was run: {_with_remedy(error, context.target)}")
            return TaskStatus.FAILED
        context.measurers.append(partial(self._measured, LineLog(self._probes.runner.stage)))
        return TaskStatus.DONE

    def _measured(self, log: LineLog) -> Measured:
        with closing(Index(self._context.target)) as index:
            return log.measured(index.functions)

    def _fuzz(self) -> TaskStatus:
        context = self._context
        try:
            if not (self._probes and (make := fuzzer_for(self._probes.runner.setup))):
                return TaskStatus.UNFINISHED
            return self._fuzz_with(self._probes, make(self._probes.runner, self._fuzzing_sandbox))
        except CannotRun as error:
            context.runner_gaps.append(f"Nothing was fuzzed: {_with_remedy(error, context.target)}")
            return TaskStatus.FAILED
        finally:
            self._first_round.set()

    def _fuzz_with(self, probes: RunnerProbes, fuzzer: Fuzzer) -> TaskStatus:
        """It is done only if each entry point has had a stint."""
        context, entries = self._context, None
        context.stage = "fuzzing"
        with suppress(Cancelled):
            entries = fuzzer.prepare()
            context.say(f"Fuzzing {len(entries)} functions")
            self._fuzz_while_it_pays(probes, fuzzer, entries)
        context.runner_gaps += fuzzer.gaps.values()
        untried = set(entries or ()) - self._executions.keys()
        if (entries is None or untried) and not context.stop.interrupted:
            left = f"{len(untried)} of the functions had been fuzzed" if untried else "the fuzzers were built"
            context.notes.append(f"Time ran out before {left}. Raise --wall.")
        if fuzzer.gaps:
            return TaskStatus.FAILED
        return TaskStatus.UNFINISHED if entries is None or untried or context.stop.interrupted else TaskStatus.DONE

    def _fuzz_while_it_pays(self, probes: RunnerProbes, fuzzer: Fuzzer, entries: list[str]) -> None:
        """An entry point gets twice the time for as long as its last stint reached new code."""
        context, seconds = self._context, _FIRST_STINT_SECONDS
        request = ProbeRequest(Finder(FUZZER, context.run.id), confirm=True)

        def still_pays(entry: str) -> bool:
            if (left := context.stop.started + context.stop.wall - time.monotonic() - _SECONDS_TO_MEASURE) < 1:
                context.stop_reasons.append(agent_pool.StopReason.WALL)
                return False
            stint = fuzzer.run(entry, int(min(seconds, left)))
            self._executions[entry] += stint.executions
            for verdict in probes.probe(stint.suspects, request):
                if verdict.verdict is VerdictKind.ERROR:
                    fuzzer.note_unconfirmed(entry, str(verdict.reason))
            return stint.has_grown

        while entries:
            entries = [entry for entry, pays in zip(entries, in_parallel(still_pays, entries), strict=True) if pays]
            seconds = min(2 * seconds, _LONGEST_STINT_SECONDS)
            self._first_round.set()

    def _agents(self) -> TaskStatus:
        context, probes = self._context, self._probes
        if not (probes and context.model_plan and context.client):
            return TaskStatus.UNFINISHED
        if isinstance(context.client, ReplayClient):
            replay_agents(probes, context.client, context.run.id, self._ending)
            return TaskStatus.DONE
        if FUZZ in context.plan.tasks:
            self._first_round.wait()  # Shallow bugs never cost a token.
        model_plan, stop = context.model_plan, context.stop
        if model_plan.strategy not in (None, Strategy.BOUNDARY, Strategy.SARIF):
            context.notes.append(f"A runner has no {model_plan.strategy} cards, only `boundary` and `sarif` ones.")
        if not probes.runner.setup.has_oracles:
            context.notes.append(
                f"The lines that agents' testcases run are not measured by the {self._language} runner."
            )
        context.stage = "agents at work"
        dealer = EntryDealer(probes, context.changed)
        team = agent_pool.AgentPool(
            probes, dealer, context.client, context.run, self._ending, context.say, stop.abort, lambda: False
        )
        reason = team.work(model_plan.agents, model_plan.iterations, model_plan.strategy)
        if model_plan.iterations or reason is not agent_pool.StopReason.ITERATIONS:
            context.stop_reasons.append(reason)
        if model_plan.iterations:
            self._wind_down()
        return context.agents_status(reason)


def _with_remedy(error: CannotRun, target: Target) -> str:
    """A compiler's complaint names no remedy, unless it is about a dependency."""
    text = harmless(" ".join(str(error).split()))
    if isinstance(error, BuildFailed) and advice.INSTALL not in text:
        return f"{text.rstrip('.')}. Mend that, or set `build` or `env` under [runner] in {target.settings_file}."
    return text
