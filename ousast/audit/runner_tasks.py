"""The Tasks for a tree that has a runner: build, fuzz and agents."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from ousast.agents import crew
from ousast.agents.replaying import replay_agents
from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, FUZZ
from ousast.board.dealing.entries import EntryDealer
from ousast.board.probes import Request
from ousast.board.runner_probes import FUZZER, RunnerProbes, open_runner_probes
from ousast.board.strategies import Strategy
from ousast.board.triage import Finder
from ousast.board.verdict import Outcome
from ousast.errors import BuildFailed, Cancelled, CannotRun
from ousast.models.jobs import ModelJob
from ousast.models.replay import ReplayClient
from ousast.plane.task import Status
from ousast.probe.measured import Measured
from ousast.probe.recipe import Language
from ousast.probe.runners import advice
from ousast.probe.runners.fuzzing import Fuzzer, fuzzer_for
from ousast.probe.runners.lines import LineLog
from ousast.report.state import HarnessState
from ousast.sandbox.parallel import in_parallel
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
        self.tasks: dict[str, Callable[[], Status]] = {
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

    def _build(self) -> Status:
        context = self._context
        context.stage = "building"
        try:
            opening = open_runner_probes(context.target, context.sandbox, context.say, self._language)
            self._probes = context.held.enter_context(opening)
        except CannotRun as error:
            if CANDIDATES not in context.plan.tasks:
                raise
            context.runner_gaps.append(f"No testcase was run: {_with_remedy(error, context.target)}")
            return Status.FAILED
        context.measurers.append(partial(self._measured, LineLog(self._probes.prober.stage)))
        return Status.DONE

    def _measured(self, log: LineLog) -> Measured:
        with closing(Index(self._context.target)) as index:
            return log.measured(index.functions)

    def _fuzz(self) -> Status:
        context = self._context
        try:
            if not (self._probes and (make := fuzzer_for(self._probes.prober.runner))):
                return Status.UNFINISHED
            return self._fuzz_with(self._probes, make(self._probes.prober, self._fuzzing_sandbox))
        except CannotRun as error:
            context.runner_gaps.append(f"Nothing was fuzzed: {_with_remedy(error, context.target)}")
            return Status.FAILED
        finally:
            self._first_round.set()

    def _fuzz_with(self, probes: RunnerProbes, fuzzer: Fuzzer) -> Status:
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
            return Status.FAILED
        return Status.UNFINISHED if entries is None or untried or context.stop.interrupted else Status.DONE

    def _fuzz_while_it_pays(self, probes: RunnerProbes, fuzzer: Fuzzer, entries: list[str]) -> None:
        """An entry point gets twice the time for as long as its last stint reached new code."""
        context, seconds = self._context, _FIRST_STINT_SECONDS
        request = Request(Finder(FUZZER, context.run.id), confirm=True)

        def still_pays(entry: str) -> bool:
            if (left := context.stop.started + context.stop.wall - time.monotonic() - _SECONDS_TO_MEASURE) < 1:
                context.stop_reasons.append(crew.Stop.WALL)
                return False
            stint = fuzzer.run(entry, int(min(seconds, left)))
            self._executions[entry] += stint.executions
            for verdict in probes.probe(stint.suspects, request):
                if verdict.verdict is Outcome.ERROR:
                    fuzzer.note_unconfirmed(entry, str(verdict.reason))
            return stint.has_grown

        while entries:
            entries = [entry for entry, pays in zip(entries, in_parallel(still_pays, entries), strict=True) if pays]
            seconds = min(2 * seconds, _LONGEST_STINT_SECONDS)
            self._first_round.set()

    def _agents(self) -> Status:
        context, probes = self._context, self._probes
        if not (probes and context.model_plan and context.client):
            return Status.UNFINISHED
        if isinstance(context.client, ReplayClient):
            replay_agents(probes, context.client, context.run.id, self._ending)
            return Status.DONE
        if FUZZ in context.plan.tasks:
            self._first_round.wait()  # Shallow bugs never cost a token.
        model_plan, stop = context.model_plan, context.stop
        if model_plan.strategy not in (None, Strategy.BOUNDARY, Strategy.SARIF):
            context.notes.append(f"A runner has no {model_plan.strategy} cards, only `boundary` and `sarif` ones.")
        if not probes.prober.runner.has_oracles:
            context.notes.append(
                f"The lines that agents' testcases run are not measured by the {self._language} runner."
            )
        context.stage = "agents at work"
        dealer = EntryDealer(probes, context.changed)
        team = crew.Crew(
            probes, dealer, context.client, context.run, self._ending, context.say, stop.abort, lambda: False
        )
        reason = team.work(model_plan.agents, model_plan.iterations, model_plan.strategy)
        if model_plan.iterations or reason is not crew.Stop.ITERATIONS:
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
