"""The probe service of a tree in another language than C and C++."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ousast.errors import CannotRun
from ousast.findings.probes import Gauge, ProbeAnswer, ProbeRequest, ProbeService
from ousast.findings.verdict import Verdict, VerdictKind, with_reach
from ousast.runners.native.build.cache import Say
from ousast.runners.native.build.manifest import Harness
from ousast.runners.native.runner import Trial
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runners.testcases.setup import setup_for
from ousast.runners.testcases.staging import staged
from ousast.sandbox.local import Sandbox
from ousast.settings.target import Language, load_settings
from ousast.source.facts import bare_name
from ousast.storage import digest
from ousast.weaknesses import RejectReason
from ousast.workspace import Target

FUZZER, SCOUT = "fuzzer", "prove"
"""The finders whose testcases ousast writes itself."""

_ENDLESS = (RejectReason.HANG, RejectReason.MEMORY)


@contextmanager
def open_runner_probes(target: Target, sandbox: Sandbox, say: Say, language: str) -> Iterator["RunnerProbes"]:
    setup = setup_for(target, language)
    assert setup
    if setup.missing:
        raise CannotRun(setup.missing)
    with staged(target, setup, sandbox, say) as stage:
        probes = RunnerProbes(target, TestcaseRunner(setup, stage, load_settings(target), sandbox))
        probes.confirmer.recheck(hangs=False)
        yield probes


class RunnerProbes(ProbeService):
    runner: TestcaseRunner

    def _key(self, data: bytes, request: ProbeRequest) -> str:
        """A run watches for one function only, so it answers for no other."""
        return digest(data, self._watched(request) or "")

    def _run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness], request: ProbeRequest) -> list[list[Trial]]:
        if request.finder.name in (FUZZER, SCOUT):
            return self.runner.run_own(inputs)
        trials = self.runner.run(inputs, harnesses, self._watched(request))
        if request.finder.run and self.runner.setup.has_oracles:
            ended = [trial.data for (trial,) in trials if not trial.crash or trial.crash.reason not in _ENDLESS]
            self.runner.scouts.measure(ended)
        return trials

    def _gauge(self, want: str, harnesses: Sequence[Harness]) -> Gauge:
        def measure(verdict: Verdict, data: bytes, answers: Sequence[ProbeAnswer]) -> Verdict:
            reached = bare_name(want) in map(bare_name, verdict.frames) or answers[0].verdict.reached
            return with_reach(verdict._replace(closest=want if reached else None), reached)

        return measure

    def _reaches_card(self, answers: Mapping[bytes, Sequence[ProbeAnswer]], request: ProbeRequest) -> bool:
        """Where no run can tell, a program that ran and names the function is taken to have reached it."""
        assert request.card
        name = bare_name(request.card.function)
        verdicts = {data: known[0].verdict for data, known in answers.items() if known}
        if watched := self._watched(request):
            return bare_name(watched) == name and any(verdict.reached for verdict in verdicts.values())
        is_data = self.runner.setup.language is Language.CUSTOM
        ran = (data for data, verdict in verdicts.items() if verdict.verdict is not VerdictKind.ERROR)
        return any(is_data or name.encode() in data for data in ran)

    def _watched(self, request: ProbeRequest) -> str | None:
        wanted = request.want or (request.card and request.card.function)
        is_function = wanted and not wanted.rpartition(":")[2].isdigit()
        return wanted if is_function and self.runner.setup.has_oracles else None
