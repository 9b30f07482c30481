"""Compiles and runs one testcase against a built copy of the tree, and reads from its output whether it crashed."""

import re
import signal
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ousast.runners import secret_values
from ousast.runners.crash import Crash, Frame, head_and_tail, limit_passed
from ousast.runners.harness import Delivery, Origin
from ousast.runners.oracles.launcher import OracleReport, read_oracle_report
from ousast.runners.runner import Trial
from ousast.runners.sanitizer_reports import read_report
from ousast.runners.testcases import advice
from ousast.runners.testcases.classifier import FailureClassifier, Places
from ousast.runners.testcases.language import PROGRAM, REPORT, Language, TestcaseLaunch
from ousast.runners.testcases.staging import BUILD_LIMITS, StagedTree
from ousast.runners.testcases.tracebacks import mentioned_places, readable, sanitizer_stack
from ousast.sandbox.job import JobResult, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.source.caps import clip
from ousast.source.privacy.secrets import without_values
from ousast.text import harmless
from ousast.weaknesses import RejectReason

DETAIL_WIDTH = 400

_COMPILING = BUILD_LIMITS._replace(seconds=120, output_bytes=2000)
_KEPT_OUTPUT = 32_768
_FATAL_SIGNALS = {128 + number: number.name[3:] for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)}
_NOT_STARTED = (126, 127)
_NO_REPORT = OracleReport(None, None)


class LanguageHarness(NamedTuple):
    """A harness outside C and C++: the language's launcher of testcases, or one function that its fuzzer calls."""

    name: str
    entry: str
    delivery: Delivery
    origin: Origin = Origin.RUNNER
    file: str = ""
    caveat: str | None = None


class Executor:
    def __init__(self, language: Language, stage: StagedTree, sandbox: Sandbox, timeout: float) -> None:
        self.language = language
        self.stage = stage
        self.sandbox = sandbox
        self.harness = LanguageHarness(language.name, language.name, language.delivery)
        self.hide_secrets = partial(without_values, values=secret_values.among(language.settings.runner.env).as_printed)
        self.places = Places(stage.tree, language)
        self.classifier = FailureClassifier(language, self.places)
        self._limits = Limits(seconds=timeout, output_bytes=_KEPT_OUTPUT)

    def run(self, data: bytes, times: int = 1, watch: str | None = None) -> list[Trial]:
        return [trial for trial, _ in self.launch(data, self.language.launch(data, watch), times)]

    def launch(self, data: bytes, launch: TestcaseLaunch, times: int) -> list[tuple[Trial, OracleReport]]:
        """Compile the testcase once, and run it `times` times.

        If it does not compile, return one trial with the error.
        """
        language, inputs = self.language, self.stage.inputs

        def run(visible: Mapping[str, Path]) -> tuple[Trial, OracleReport]:
            with self.sandbox.run(language.job(launch.run, visible, launch.files, self._limits)) as result:
                report = read_oracle_report(result.read(REPORT) or b"") if language.oracle else _NO_REPORT
                return self._trial(data, result, report), report

        if not launch.compile:
            return in_parallel(run, [inputs] * times)
        with self.sandbox.run(language.job(launch.compile, inputs, launch.files, _COMPILING)) as compiled:
            if not (compiled.ok and (program := compiled.path(PROGRAM))):
                return [(self.not_run(data, f"the testcase does not compile: {compiled.output}"), _NO_REPORT)]
            return in_parallel(run, [inputs | {PROGRAM: program}] * times)

    def not_run(self, data: bytes, why: str) -> Trial:
        return Trial(data, self.harness, error=clip(" ".join(why.split()), DETAIL_WIDTH))

    def _trial(self, data: bytes, result: JobResult, report: OracleReport) -> Trial:
        # The failure is read from the unmasked output, since a secret such as `test` may be a part of a path.
        shown = result._replace(output=self.hide_secrets(result.output))
        crash: Crash | None
        if hit := report.hit:
            crash, detail = self.classifier.crash(hit.kind, hit.frames, hit.reason), hit.detail
        elif result.stopped:
            kind, reason = limit_passed(result.stopped)
            crash, detail = self.classifier.crash(kind, [], reason), ""
        elif lacking := result.status and re.search(f"(?m)(?:{self.language.rules.missing_at_run}).*", shown.output):
            remedy = advice.for_a_dependency(self.language.settings.file)
            return self.not_run(data, f"{clip(lacking[0], 200)}. If that is a dependency: {remedy}")
        elif result.status in _NOT_STARTED:
            return self.not_run(data, f"the command did not start: {shown.complaint}")
        else:
            crash, detail = self._crash(data.decode(errors="replace"), result, shown.complaint)
        if crash:
            crash = crash._replace(
                log="".join(f"{harmless(line)}\n" for line in head_and_tail(shown.output).splitlines())
            )
        detail = clip(self.hide_secrets(detail), DETAIL_WIDTH)
        return Trial(data, self.harness, crash, reached=report.reached, detail=detail or None)

    def _crash(self, testcase: str, result: JobResult, complaint: str) -> tuple[Crash | None, str]:
        """Return the crash that the output shows, and the line of the output that tells of it."""

        def placed(frames: Sequence[Frame]) -> list[Frame]:
            return [own for frame in frames if (own := self.places.own(frame, result.seen_as))]

        if result.status and (report := read_report(result.output)) and report.fatal:
            frames = [frame for frame in placed(sanitizer_stack(result.output)) if frame.in_target]
            return self.classifier.memory_error(report, frames), f"Sanitizer: {report.kind}"
        matches = (re.search(pattern, result.output, re.MULTILINE) for pattern in self.language.settings.runner.crash)
        declared = next(filter(None, matches), None)
        if (result.status or declared) and (failure := self.language.read_traceback(readable(result.output))):
            failure = failure._replace(
                message=self.hide_secrets(failure.message),
                stack=placed(failure.stack),
                rival=placed(failure.rival),
                spawners=placed(failure.spawners),
            )
            return self.classifier.failure(failure, testcase, is_declared=bool(declared)), failure.message
        if declared:
            frames = [frame for frame in placed(mentioned_places(result.output)) if frame.in_target]
            return self.classifier.declared(declared.re.pattern, frames), declared[0]
        status = 128 - result.status if result.status < 0 else result.status
        if self.harness.delivery is not Delivery.SCRIPT:
            fatal = _FATAL_SIGNALS.get(status)
            return self.classifier.crash(fatal, [], None) if fatal else None, ""
        if status:
            return self.classifier.crash("exit", [], RejectReason.TESTCASE), complaint[-200:] or f"status {status}"
        return None, ""
