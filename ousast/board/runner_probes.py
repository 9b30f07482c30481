"""The probe service of a tree in another language than C and C++."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ousast.board.probes import Answer, Gauge, ProbeService, Request
from ousast.board.verdict import Outcome, Verdict, with_reach
from ousast.errors import CannotRun
from ousast.probe.build.cache import Say
from ousast.probe.build.manifest import Harness
from ousast.probe.kinds import Reason
from ousast.probe.prober import Trial
from ousast.probe.recipe import Language, load_recipe
from ousast.probe.runners.prober import RunnerProber
from ousast.probe.runners.runner import runner_for
from ousast.probe.runners.staging import staged
from ousast.sandbox.local import Sandbox
from ousast.source.facts import bare_name
from ousast.storage import digest
from ousast.workspace import Target

FUZZER, SCOUT = "fuzzer", "prove"
"""The finders whose testcases ousast writes itself."""

_ENDLESS = (Reason.HANG, Reason.MEMORY)


@contextmanager
def open_runner_probes(target: Target, sandbox: Sandbox, say: Say, language: str) -> Iterator["RunnerProbes"]:
    runner = runner_for(target, language)
    assert runner
    if runner.missing:
        raise CannotRun(runner.missing)
    with staged(target, runner, sandbox, say) as stage:
        probes = RunnerProbes(target, RunnerProber(runner, stage, load_recipe(target), sandbox))
        probes.triage.recheck(hangs=False)
        yield probes


class RunnerProbes(ProbeService):
    prober: RunnerProber

    def _key(self, data: bytes, request: Request) -> str:
        """A run watches for one function only, so it answers for no other."""
        return digest(data, self._watched(request) or "")

    def _run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness], request: Request) -> list[list[Trial]]:
        if request.finder.name in (FUZZER, SCOUT):
            return self.prober.run_own(inputs)
        trials = self.prober.run(inputs, harnesses, self._watched(request))
        if request.finder.run and self.prober.runner.has_oracles:
            ended = [trial.data for (trial,) in trials if not trial.crash or trial.crash.reason not in _ENDLESS]
            self.prober.scouts.measure(ended)
        return trials

    def _gauge(self, want: str, harnesses: Sequence[Harness]) -> Gauge:
        def measure(verdict: Verdict, data: bytes, answers: Sequence[Answer]) -> Verdict:
            reached = bare_name(want) in map(bare_name, verdict.frames) or answers[0].verdict.reached
            return with_reach(verdict._replace(closest=want if reached else None), reached)

        return measure

    def _reaches_card(self, answers: Mapping[bytes, Sequence[Answer]], request: Request) -> bool:
        """Where no run can tell, a program that ran and names the function is taken to have reached it."""
        assert request.card
        name = bare_name(request.card.function)
        verdicts = {data: known[0].verdict for data, known in answers.items() if known}
        if watched := self._watched(request):
            return bare_name(watched) == name and any(verdict.reached for verdict in verdicts.values())
        is_data = self.prober.runner.language is Language.CUSTOM
        ran = (data for data, verdict in verdicts.items() if verdict.verdict is not Outcome.ERROR)
        return any(is_data or name.encode() in data for data in ran)

    def _watched(self, request: Request) -> str | None:
        wanted = request.want or (request.card and request.card.function)
        is_function = wanted and not wanted.rpartition(":")[2].isdigit()
        return wanted if is_function and self.prober.runner.has_oracles else None
