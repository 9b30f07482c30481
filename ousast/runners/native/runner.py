"""Runs inputs on one build and says what happened. It remembers nothing."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from ousast.errors import CannotRun, UsageError
from ousast.runners import sanitizer_reports
from ousast.runners.minimiser import minimise
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import Build, Harness, Origin, Variant
from ousast.runners.native.diagnosis import Crash, Diagnosis
from ousast.runners.native.execution import Execution, edge_addresses, execute
from ousast.runners.native.symbols import Frame, symbolize
from ousast.runners.rate import CONFIRMING_RUNS, Rate
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.settings.table import suggestion
from ousast.settings.target import TargetSettings

__all__ = ["CONFIRMING_RUNS", "NativeRunner", "Runner", "Trial"]

_SAME_CRASH_FRAMES = 3
_SURVEY_SECONDS = 0.25


class Trial(NamedTuple):
    """One input in one harness."""

    data: bytes
    execution: Execution
    crash: Crash | None
    variant: Variant = Variant.EXACT
    reached: bool | None = None
    """Whether the wanted function ran, if a runner watched for one."""
    detail: str | None = None
    """What a runner's testcase died of, or why it could not be run."""
    rate: Rate | None = None
    """How often the input crashes so, if it was found not to do that every time."""

    @property
    def harness(self) -> Harness:
        return self.execution.harness


class Runner(Protocol):
    """What a probe service and its triage need, from a sanitizer build or from a runner."""

    key: str
    """Changes whenever the same input may get another answer."""
    tree: Path
    settings: TargetSettings
    sandbox: Sandbox
    sanitizers: tuple[str, ...]
    harnesses: list[Harness]

    @property
    def trusted(self) -> list[Harness]: ...
    def choose(self, name: str | None) -> list[Harness]: ...
    def answers_for(self, origin: Origin, harness: str) -> bool:
        """Whether a crash that came that way is for this one to check again."""

    def run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness]) -> list[list[Trial]]: ...
    def repeat(self, trial: Trial, data: bytes, times: int) -> list[Trial]: ...
    def minimised(self, trial: Trial, seconds: float) -> Trial: ...
    def without_assertions(self, trial: Trial) -> Trial: ...
    def write_bundle(self, folder: Path, trial: Trial) -> None: ...


class NativeRunner:
    def __init__(self, build: Build, settings: TargetSettings, sandbox: Sandbox) -> None:
        self.build = build
        self.key = build.key
        self.tree = build.tree
        self.settings = settings
        self.sanitizers = settings.sanitizers
        self.sandbox = sandbox
        self.harnesses = list(build.manifest.harnesses)
        self._need_assertions: set[str] = set()
        self._edges: dict[Path, list[Frame | None]] = {}

    @property
    def trusted(self) -> list[Harness]:
        """All that an input can fairly be given to: a model's driver may misuse the API."""
        built = [harness for harness in self.harnesses if harness.origin is not Origin.MODEL]
        return [harness for harness in built if not harness.caveat] or built

    def choose(self, name: str | None) -> list[Harness]:
        """The harness of that name, or without a name the fair ones."""
        if not name and not self.trusted:
            raise UsageError("The tree has no harness of its own. Name a driver that was added to it.")
        if not name:
            return self.trusted
        for field in ("name", "entry"):
            if named := [harness for harness in self.harnesses if getattr(harness, field) == name]:
                return named
        names = [harness.name for harness in self.harnesses]
        raise UsageError(f"There is no harness `{name}`. {suggestion(name, names)}")

    def run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness]) -> list[list[Trial]]:
        """For each input, its trials in the order of the harnesses."""
        groups: dict[str, list[Harness]] = {}
        for harness in harnesses:
            groups.setdefault(harness.binary, []).append(harness)
        by_group = in_parallel(lambda group: self._execute(inputs, group, Variant.EXACT), groups.values())
        return [
            [self._trial(data, execution, Variant.EXACT) for executions in results for execution in executions]
            for data, *results in zip(inputs, *by_group, strict=True)
        ]

    def answers_for(self, origin: Origin, harness: str) -> bool:
        return origin is not Origin.RUNNER

    def write_bundle(self, folder: Path, trial: Trial) -> None:
        from ousast.runners.native.bundle import write_bundle  # Only a new bug pays for this import.

        write_bundle(folder, self.build, trial, self.settings.timeout)

    def survey(self, inputs: Sequence[bytes], harness: Harness, sandbox: Sandbox | None = None) -> list[Execution]:
        """For coverage, where a slow input is not worth waiting for."""
        path, seconds = self._binary(harness, Variant.EXACT), min(self.settings.timeout, _SURVEY_SECONDS)
        results = execute(path, [harness], inputs, seconds, sandbox or self.sandbox, survey=True)
        return [execution for (execution,) in results]

    def without_assertions(self, trial: Trial) -> Trial:
        """The memory bug that a failed assertion hides, if there is one; otherwise the trial as it is."""
        if trial.harness.binary in self._need_assertions:
            return trial
        try:
            ((execution,),) = self._execute([trial.data], [trial.harness], Variant.UNCHECKED)
        except CannotRun:
            self._need_assertions.add(trial.harness.binary)  # It does not build without them.
            return trial
        retried = self._trial(trial.data, execution, Variant.UNCHECKED)
        return retried if retried.crash and not retried.crash.reason else trial

    def repeat(self, trial: Trial, data: bytes, times: int) -> list[Trial]:
        """Those of so many runs of `data` that crashed as `trial` did."""
        assert trial.crash
        results = self._execute([data] * times, [trial.harness], trial.variant)
        again = [self._trial(data, execution, trial.variant) for (execution,) in results]
        return [other for other in again if other.crash and other.crash.signature == trial.crash.signature]

    def minimised(self, trial: Trial, seconds: float) -> Trial:
        def essence(execution: Execution) -> object:
            report = sanitizer_reports.read_report(execution.log)
            return report and (
                report.kind,
                report.access,
                report.near_zero,
                report.stack[:_SAME_CRASH_FRAMES],
            )

        def still_crash(inputs: Sequence[bytes]) -> list[bool]:
            results = self._execute(inputs, [trial.harness], trial.variant, min(self.settings.timeout, seconds))
            return [essence(execution) == essence(trial.execution) for (execution,) in results]

        smaller = minimise(trial.data, still_crash, seconds)
        again = self.repeat(trial, smaller, CONFIRMING_RUNS) if smaller != trial.data else []
        return again[0] if len(again) == CONFIRMING_RUNS else trial

    def edges(self, harness: Harness) -> list[Frame | None]:
        """Where each edge counter of the harness's binary lies; None outside the target's code."""
        path = self._binary(harness, Variant.EXACT)
        if path not in self._edges:
            addresses = edge_addresses(path, self.sandbox)
            places = symbolize(path, addresses, self._diagnosis.cache, self.sandbox)
            self._edges[path] = [next((one for one in places[at] if one.in_target), None) for at in addresses]
        return self._edges[path]

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.build, self.settings.suppress, self.sandbox)

    def _binary(self, harness: Harness, variant: Variant) -> Path:
        return binary(self.build, harness, variant, self.sandbox)

    def _execute(
        self,
        inputs: Sequence[bytes],
        harnesses: Sequence[Harness],
        variant: Variant,
        seconds: float | None = None,
    ) -> list[list[Execution]]:
        path = self._binary(harnesses[0], variant)
        return list(execute(path, harnesses, inputs, seconds or self.settings.timeout, self.sandbox))

    def _trial(self, data: bytes, execution: Execution, variant: Variant) -> Trial:
        if execution.clean:
            return Trial(data, execution, None, variant)
        return Trial(
            data,
            execution,
            self._diagnosis.crash(execution, self._binary(execution.harness, variant)),
            variant,
        )
