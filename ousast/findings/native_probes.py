"""The probe service of a tree in C or C++, which also knows what each input covers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from ousast.errors import CannotRun
from ousast.findings.probes import Gauge, ProbeAnswer, ProbeRequest, ProbeService
from ousast.findings.sampling import first_crash
from ousast.findings.verdict import Verdict, with_reach
from ousast.runners.corpus import Corpus
from ousast.runners.native.build.cache import Say, current_build
from ousast.runners.native.build.manifest import DRIVERS, Harness
from ousast.runners.native.runner import NativeRunner, Trial
from ousast.runners.rate import tries_for
from ousast.sandbox.local import Sandbox
from ousast.settings.target import advice, load_settings
from ousast.source.facts import Function
from ousast.storage import digest
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.runners.native.edges import EdgeCoverage


@contextmanager
def open_native_probes(
    target: Target, sandbox: Sandbox, say: Say, *, may_be_bare: bool = False, changed: Collection[Function] = ()
) -> Iterator["NativeProbes"]:
    """`may_be_bare` is for those who can add a driver to a tree that has no harness."""
    settings = load_settings(target)
    with current_build(target, settings, sandbox, say, changed) as build:
        probes = NativeProbes(target, NativeRunner(build, settings, sandbox))
        if (target.folder / DRIVERS).exists():
            from ousast.runners.native.added.store import DriverStore  # Most targets have no added driver.

            for addition in DriverStore(target, probes.runner).restore():
                probes.runner.harnesses += addition.harnesses
                probes.notes += addition.notes
        if not (probes.runner.harnesses or may_be_bare):
            raise probes.nothing_to_run()
        probes.confirmer.recheck(hangs=False)
        yield probes


class NativeProbes(ProbeService):
    runner: NativeRunner

    def __init__(self, target: Target, runner: NativeRunner) -> None:
        super().__init__(target, runner)
        self.notes = list(runner.build.manifest.notes)
        self.corpus = Corpus(target.folder / "corpus")

    @cached_property
    def coverage(self) -> "EdgeCoverage":
        """One journal for probes and fuzzing, so that an edge is new only once."""
        from ousast.runners.native.edges import EdgeCoverage  # A probe without --want needs none.

        return EdgeCoverage(self.runner.build)

    def edges_covered(self) -> int:
        return self.coverage.total()

    def in_service(self) -> list[Harness]:
        """The harnesses less the drivers that were judged to misuse the API."""
        return [one for one in self.runner.harnesses if not self.confirmer.misuse(one)]

    def nothing_to_run(self) -> CannotRun:
        cause = "The tree has no program, libFuzzer driver or public function that input could be given to."
        return CannotRun("\n".join([cause, *self.notes[:8], advice(self.target)]))

    def _run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness], request: ProbeRequest) -> list[list[Trial]]:
        with self.make_room():
            results = [list(map(self._insisted, trials)) for trials in self.runner.run(inputs, harnesses)]
        for data, trials in zip(inputs, results, strict=True):
            if all(trial.execution.clean for trial in trials):
                self.corpus.share(data)
        return results

    def _insisted(self, trial: Trial) -> Trial:
        """One clean run is no answer for the input of a finding that shows in only some runs."""
        for entry in self.crashes.unsteady() if trial.execution.clean else ():
            stored = self.crashes.folder(entry) / "input"
            if entry.harness == trial.harness.name and stored.exists() and stored.read_bytes() == trial.data:
                return first_crash(self.runner, trial.data, trial.harness, tries_for(entry.rate)) or trial
        return trial

    def _gauge(self, want: str, harnesses: Sequence[Harness]) -> Gauge:
        from ousast.runners.native.aim import Aim  # Most probes need no call graph.

        aim = Aim(self.target, self.runner, self.coverage, harnesses, want)

        def measure(verdict: Verdict, data: bytes, answers: Sequence[ProbeAnswer]) -> Verdict:
            measured = aim.measure(digest(data), {answer.verdict.harness: answer.hits for answer in answers})
            return with_reach(verdict._replace(**measured._asdict()), measured.reached)

        return measure
