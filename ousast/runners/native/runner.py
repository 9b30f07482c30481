"""Runs inputs on a sanitizer build of a tree's C and C++."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ousast.errors import CannotRun
from ousast.runners.corpus import Corpus
from ousast.runners.crash import DRIVERS, Frame
from ousast.runners.harness import NATIVE, Harness
from ousast.runners.native.build.cache import binary, current_build
from ousast.runners.native.build.manifest import Build, NativeHarness, Variant, native
from ousast.runners.native.diagnosis import Diagnosis
from ousast.runners.native.execution import Execution, ProcessEnd, edge_addresses, execute
from ousast.runners.native.symbols import symbolize
from ousast.runners.runner import ReachMeter, Reproducer, Runner, Trial
from ousast.runners.sanitizer_reports import read_report
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import TargetSettings
from ousast.source.facts import Function
from ousast.source.tree import C_FAMILY
from ousast.text import Say
from ousast.workspace import Target

# A plain probe needs none of these, so they are imported where they are used.
if TYPE_CHECKING:
    from ousast.runners.native.added.interface import Interface
    from ousast.runners.native.added.store import DriverStore
    from ousast.runners.native.edges import EdgeCoverage

_SAME_CRASH_FRAMES = 3
_SURVEY_SECONDS = 0.25


@contextmanager
def open_native(
    target: Target, settings: TargetSettings, sandbox: Sandbox, say: Say, changed: Collection[Function] = ()
) -> Iterator["NativeRunner"]:
    with current_build(target, settings, sandbox, say, changed) as build:
        runner = NativeRunner(target, build, settings, sandbox)
        if (target.folder / DRIVERS).exists():
            for addition in runner.added_drivers.restore(lambda: runner.interface):
                runner.harnesses.extend(addition.harnesses)
                runner.notes += addition.notes
        yield runner


class NativeRunner(Runner):
    name = NATIVE
    takes_drivers = True

    def __init__(
        self,
        target: Target,
        build: Build,
        settings: TargetSettings,
        sandbox: Sandbox,
        harnesses: Sequence[NativeHarness] | None = None,
    ) -> None:
        self.target = target
        self.build = build
        self.key = build.key
        self.tree = build.tree
        self.settings = settings
        self.sanitizers = settings.sanitizers
        self.sandbox = sandbox
        self.notes = list(build.manifest.notes)
        self.corpus = Corpus(target.folder / "corpus")
        self._harnesses = list(build.manifest.harnesses if harnesses is None else harnesses)
        self._need_assertions: set[str] = set()
        self._edges: dict[Path, list[Frame | None]] = {}

    @property
    def harnesses(self) -> list[NativeHarness]:
        return self._harnesses

    @property
    def trusted(self) -> list[NativeHarness]:
        return list(map(native, super().trusted))

    @cached_property
    def coverage(self) -> "EdgeCoverage":
        """The record of the control-flow edges reached so far.

        Probes and fuzzing share it, so an edge is new only once.
        """
        from ousast.runners.native.edges import EdgeCoverage

        return EdgeCoverage(self.build)

    @cached_property
    def interface(self) -> "Interface":
        from ousast.runners.native.added.interface import Interface

        return Interface(self.target, self.build, self.settings, self.sandbox)

    @cached_property
    def added_drivers(self) -> "DriverStore":
        from ousast.runners.native.added.store import DriverStore

        return DriverStore(self.target, self.build)

    def choose(self, name: str | None) -> list[NativeHarness]:
        return list(map(native, super().choose(name)))

    def covers(self, file: str) -> bool:
        return file.endswith(C_FAMILY)

    def run(
        self, inputs: Sequence[bytes], harnesses: Sequence[Harness], *, watch: str | None = None, is_ours: bool = False
    ) -> list[list[Trial]]:
        groups: dict[str, list[NativeHarness]] = {}
        for harness in map(native, harnesses):
            groups.setdefault(harness.binary, []).append(harness)
        by_group = in_parallel(lambda group: self._execute(inputs, group, Variant.EXACT), groups.values())
        return [
            [self._trial(data, execution, Variant.EXACT) for executions in results for execution in executions]
            for data, *results in zip(inputs, *by_group, strict=True)
        ]

    def rerun(self, trial: Trial, inputs: Sequence[bytes]) -> list[Trial]:
        variant = _variant_of(trial)
        results = self._execute(inputs, [native(trial.harness)], variant)
        return [self._trial(data, execution, variant) for data, (execution,) in zip(inputs, results, strict=True)]

    def crash_alike(self, trial: Trial, inputs: Sequence[bytes], seconds: float) -> list[bool]:
        """Return, for each input, whether it crashes in the same way as `trial` did.

        The reports are compared by raw addresses, since looking up their source lines would take most of the time.
        """
        timeout = min(self.settings.timeout, seconds)
        results = self._execute(inputs, [native(trial.harness)], _variant_of(trial), timeout)
        return [_essence(execution.log) == _essence(trial.log) for (execution,) in results]

    def without_assertions(self, trial: Trial) -> Trial:
        harness = native(trial.harness)
        if harness.binary in self._need_assertions:
            return trial
        try:
            (retried,) = self.rerun(trial._replace(assertions_off=True), [trial.data])
        except CannotRun:
            self._need_assertions.add(harness.binary)  # It does not build without them.
            return trial
        return retried if retried.crash and not retried.crash.reason else trial

    def reach_meter(self, want: str, harnesses: Sequence[Harness]) -> ReachMeter:
        from ousast.runners.native.edges import Aim

        return Aim(self.target, self.edges, self.coverage, list(map(native, harnesses)), want).measure

    def learn_from(self, results: Sequence[Sequence[Trial]], *, in_audit: bool) -> None:
        for trials in results:
            if trials and all(trial.is_clean for trial in trials):
                self.corpus.share(trials[0].data)

    def reproducer(self, trial: Trial) -> Reproducer:
        from ousast.runners.native.reproducer import reproducer

        return reproducer(self.build, trial, self.settings.timeout)

    def edges_covered(self) -> int:
        return self.coverage.total()

    def survey(self, inputs: Sequence[bytes], harness: Harness, sandbox: Sandbox | None = None) -> list[Execution]:
        """Run inputs only to measure their coverage. For speed, many share one process, and a slow one is cut off."""
        path, seconds = self._binary(native(harness), Variant.EXACT), min(self.settings.timeout, _SURVEY_SECONDS)
        results = execute(path, [native(harness)], inputs, seconds, sandbox or self.sandbox, survey=True)
        return [execution for (execution,) in results]

    def edges(self, harness: Harness) -> list[Frame | None]:
        """Return the source position of each control-flow edge in the harness's binary.

        An edge outside the target's code gets None.
        """
        path = self._binary(native(harness), Variant.EXACT)
        if path not in self._edges:
            addresses = edge_addresses(path, self.sandbox)
            places = symbolize(path, addresses, self._diagnosis.cache, self.sandbox)
            self._edges[path] = [next((one for one in places[at] if one.in_target), None) for at in addresses]
        return self._edges[path]

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.build, self.settings.suppress, self.sandbox)

    def _binary(self, harness: NativeHarness, variant: Variant) -> Path:
        return binary(self.build, harness, variant, self.sandbox)

    def _execute(
        self, inputs: Sequence[bytes], harnesses: Sequence[NativeHarness], variant: Variant, seconds: float = 0
    ) -> list[list[Execution]]:
        path = self._binary(harnesses[0], variant)
        return list(execute(path, harnesses, inputs, seconds or self.settings.timeout, self.sandbox))

    def _trial(self, data: bytes, execution: Execution, variant: Variant) -> Trial:
        harness, assertions_off = execution.harness, variant is Variant.UNCHECKED
        trial = Trial(data, harness, hits=execution.hits, log=execution.log, assertions_off=assertions_off)
        if not execution.clean and (crash := self._diagnosis.crash(execution, self._binary(harness, variant))):
            return trial._replace(crash=crash)
        if execution.ending is ProcessEnd.KILLED:
            return trial._replace(error="killed by a signal, with no sanitizer report")
        return trial


def _variant_of(trial: Trial) -> Variant:
    return Variant.UNCHECKED if trial.assertions_off else Variant.EXACT


def _essence(log: str) -> object:
    report = read_report(log)
    return report and (report.kind, report.access, report.near_zero, report.stack[:_SAME_CRASH_FRAMES])
