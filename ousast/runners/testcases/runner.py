"""Runs testcases with one runner and says what happened. It remembers only which crashes were found to be real."""

import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ousast.errors import BuildFailed, UsageError
from ousast.runners import oracles, secret_values
from ousast.runners.minimiser import minimise
from ousast.runners.native.build.manifest import CompileUnit, Harness, Origin
from ousast.runners.native.diagnosis import Crash, head_and_tail, limit_passed
from ousast.runners.native.execution import Execution, ProcessEnd
from ousast.runners.native.runner import CONFIRMING_RUNS, Trial
from ousast.runners.native.symbols import Frame
from ousast.runners.sanitizer_reports import read_report
from ousast.runners.testcases import advice
from ousast.runners.testcases.bundle import write_bundle
from ousast.runners.testcases.judging import FailureClassifier
from ousast.runners.testcases.launching import REPORT, TestcaseLaunch, launch_of
from ousast.runners.testcases.marker_search import MarkerSearch
from ousast.runners.testcases.places import Places
from ousast.runners.testcases.rules import MISSING_DEPENDENCY
from ousast.runners.testcases.scripts import PROGRAM
from ousast.runners.testcases.setup import RunnerSetup
from ousast.runners.testcases.staging import BUILD_LIMITS, StagedTree
from ousast.runners.testcases.tracebacks import mentioned_places, read_failure, sanitizer_stack
from ousast.sandbox.job import JobResult, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import Language, TargetSettings
from ousast.source.caps import clip, harmless
from ousast.source.redaction import without_values
from ousast.storage import digest, write_atomically
from ousast.weaknesses import RejectReason

_COMPILING = BUILD_LIMITS._replace(seconds=120, output_bytes=2000)
_KEPT_OUTPUT = 32_768
_DETAIL_WIDTH = 400
_FATAL_SIGNALS = {128 + number: number.name[3:] for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)}
_NOT_STARTED = (126, 127)
_NO_REPORT = oracles.OracleReport(None, None)


class TestcaseRunner:
    sanitizers: tuple[str, ...] = ()

    def __init__(self, setup: RunnerSetup, stage: StagedTree, settings: TargetSettings, sandbox: Sandbox) -> None:
        self.setup = setup
        self.stage = stage
        self.settings = settings
        self.hide_secrets = partial(without_values, values=secret_values.among(settings.runner.env).as_printed)
        self.sandbox = sandbox
        self.key = stage.folder.name + repr(settings.runner.crash)
        self.tree = stage.tree
        self.harness = Harness(setup.language, setup.language, Origin.RUNNER, CompileUnit(setup.scripts.testcase))
        self.harnesses = self.trusted = [self.harness]
        self.places = Places(stage.tree, setup.scripts.testcase)
        self.scouts = MarkerSearch(setup, stage, sandbox, self.hide_secrets)
        self._judge = FailureClassifier(setup.language, self.places, settings)

    def choose(self, name: str | None) -> list[Harness]:
        if name and name != self.harness.name:
            raise UsageError(f"There is no harness `{name}`. Testcases go to the {self.harness.name} runner.")
        return self.harnesses

    def answers_for(self, origin: Origin, harness: str) -> bool:
        return origin is Origin.RUNNER and harness == self.harness.name

    def run(self, inputs: Sequence[bytes], harnesses: Sequence[Harness], want: str | None = None) -> list[list[Trial]]:
        return in_parallel(lambda data: list(map(self._checked, self._trials(data, 1, want))), inputs)

    def run_own(self, inputs: Sequence[bytes]) -> list[list[Trial]]:
        """For testcases that ousast wrote itself, whose crashes need no check, now or later."""
        trials = in_parallel(lambda data: self._trials(data, 1), inputs)
        for (trial,) in trials:
            if trial.crash and not trial.crash.reason:
                write_atomically(self._seal(trial), "")
        return trials

    def on(self, stage: StagedTree, settings: TargetSettings) -> "TestcaseRunner":
        return TestcaseRunner(self.setup, stage, settings, self.sandbox)

    def witnessed(self, data: bytes, times: int, orders: bytes) -> list[tuple[Trial, oracles.OracleReport]]:
        """A launcher gets the orders of a witness. The other languages have none, and their report is empty."""
        launch = launch_of(self.setup, data)
        files = launch.files | ({oracles.WITNESS: orders} if self.setup.has_oracles else {})
        return self._launched(data, launch._replace(files=files), times)

    def repeat(self, trial: Trial, data: bytes, times: int) -> list[Trial]:
        assert trial.crash
        again = self._trials(data, times)
        return [other for other in again if other.crash and other.crash.signature == trial.crash.signature]

    def minimised(self, trial: Trial, seconds: float) -> Trial:
        """A program is left as its author wrote it."""
        if self.setup.language is not Language.CUSTOM:
            return trial
        smaller = minimise(trial.data, lambda inputs: [bool(self.repeat(trial, one, 1)) for one in inputs], seconds)
        again = self.repeat(trial, smaller, CONFIRMING_RUNS) if smaller != trial.data else []
        return again[0] if len(again) == CONFIRMING_RUNS else trial

    def without_assertions(self, trial: Trial) -> Trial:
        return trial

    def write_bundle(self, folder: Path, trial: Trial) -> None:
        write_bundle(folder, self.setup, trial, self.settings, self.tree)

    def _checked(self, trial: Trial) -> Trial:
        if not trial.crash or trial.crash.reason or self._seal(trial).exists():
            return trial
        from ousast.runners.testcases.checking import doubt  # Only a new crash pays for this import.

        try:
            why = doubt(self, trial)
        except BuildFailed as error:
            return self._not_run(
                trial.data, f"its crash could not be checked, as the tree did not build again: {error}"
            )
        if not why:
            write_atomically(self._seal(trial), "")
            return trial
        crash = self._judge.crash(trial.crash.kind, trial.crash.frames, RejectReason.TESTCASE)
        return trial._replace(crash=crash._replace(log=trial.crash.log), detail=clip(why, _DETAIL_WIDTH))

    def _seal(self, trial: Trial) -> Path:
        """This file says that the testcase's crash is real. It outlasts edits, as the crash's signature does."""
        assert trial.crash
        return self.stage.folder.parent / "real" / digest(trial.data, trial.crash.signature)

    def _trials(self, data: bytes, times: int, want: str | None = None) -> list[Trial]:
        return [trial for trial, _ in self._launched(data, launch_of(self.setup, data, want), times)]

    def _launched(self, data: bytes, launch: TestcaseLaunch, times: int) -> list[tuple[Trial, oracles.OracleReport]]:
        limits = Limits(seconds=self.settings.timeout, output_bytes=_KEPT_OUTPUT)

        def run(inputs: Mapping[str, Path]) -> tuple[Trial, oracles.OracleReport]:
            with self.sandbox.run(self.setup.job(launch.run, inputs, launch.files, limits)) as result:
                report = oracles.read_report(result.read(REPORT) or b"") if self.setup.has_oracles else _NO_REPORT
                return self._trial(data, result, report), report

        with self._compiled(launch) as inputs:
            if isinstance(inputs, str):
                return [(self._not_run(data, f"the testcase does not compile: {inputs}"), _NO_REPORT)]
            return in_parallel(run, [inputs] * times)

    @contextmanager
    def _compiled(self, launch: TestcaseLaunch) -> Iterator[Mapping[str, Path] | str]:
        """What a run needs to see, or else the compiler's complaint."""
        if not launch.compile:
            yield self.stage.inputs
            return
        with self.sandbox.run(self.setup.job(launch.compile, self.stage.inputs, launch.files, _COMPILING)) as result:
            program = result.path(PROGRAM)
            yield self.stage.inputs | {PROGRAM: program} if result.ok and program else result.output

    def _trial(self, data: bytes, result: JobResult, report: oracles.OracleReport) -> Trial:
        hit, reached = report.hit, report.reached
        # The failure is read from the output as it is, since a secret such as `test` may be a part of a path.
        shown = result._replace(output=self.hide_secrets(result.output))
        crash, detail = None, ""
        if hit:
            crash, detail = self._judge.crash(hit.kind, hit.frames, hit.reason), hit.detail
        elif result.stopped:
            kind, reason = limit_passed(result.stopped)
            crash = self._judge.crash(kind, [], reason)
        elif lacking := result.status and re.search(f"(?m)(?:{MISSING_DEPENDENCY}).*", shown.output):
            remedy = advice.for_a_dependency(self.settings.file)
            return self._not_run(data, f"{clip(lacking[0], 200)}. If that is a dependency: {remedy}")
        elif result.status in _NOT_STARTED:
            return self._not_run(data, f"the command did not start: {shown.complaint}")
        else:
            crash, detail = self._crash(data.decode(errors="replace"), result, shown.complaint)
        log = "".join(f"{harmless(line)}\n" for line in head_and_tail(shown.output).splitlines()) if crash else ""
        execution = Execution(self.harness, ProcessEnd.EXITED, log or (crash.kind if crash else ""), b"")
        crash = crash and crash._replace(log=log)
        detail = clip(self.hide_secrets(detail), _DETAIL_WIDTH)
        return Trial(data, execution, crash, reached=reached, detail=detail or None)

    def _crash(self, testcase: str, result: JobResult, complaint: str) -> tuple[Crash | None, str]:
        """With the line of the output that tells of it."""

        def placed(frames: Sequence[Frame]) -> list[Frame]:
            return [own for frame in frames if (own := self.places.own(frame, result.seen_as))]

        if result.status and (report := read_report(result.output)) and report.fatal:
            frames = [frame for frame in placed(sanitizer_stack(result.output)) if frame.in_target]
            return self._judge.memory_error(report, frames), f"Sanitizer: {report.kind}"
        matches = (re.search(pattern, result.output, re.MULTILINE) for pattern in self.settings.runner.crash)
        declared = next(filter(None, matches), None)
        if (result.status or declared) and (failure := read_failure(self.setup.language, result.output)):
            failure = failure._replace(
                message=self.hide_secrets(failure.message),
                stack=placed(failure.stack),
                rival=placed(failure.rival),
                spawners=placed(failure.spawners),
            )
            return self._judge.failure(failure, testcase, is_declared=bool(declared)), failure.message
        status = 128 - result.status if result.status < 0 else result.status
        frames = [frame for frame in placed(mentioned_places(result.output) if declared else []) if frame.in_target]
        if declared:
            return self._judge.declared(declared.re.pattern, frames), declared[0]
        if self.setup.language is Language.CUSTOM:
            fatal = _FATAL_SIGNALS.get(status)
            return self._judge.crash(fatal, [], None) if fatal else None, ""
        if status:
            return self._judge.crash("exit", [], RejectReason.TESTCASE), complaint[-200:] or f"status {status}"
        return None, ""

    def _not_run(self, data: bytes, why: str) -> Trial:
        detail = clip(" ".join(why.split()), _DETAIL_WIDTH)
        return Trial(data, Execution(self.harness, ProcessEnd.KILLED, "", b""), None, detail=detail)
