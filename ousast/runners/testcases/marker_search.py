"""Runs many testcases in one process of Python or Node, to find those that reach a sink and the lines that ran."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ousast.runners.oracles.launcher import Launcher, LinesRun, read_lines
from ousast.runners.testcases.execution import Executor
from ousast.runners.testcases.staging import united
from ousast.sandbox.job import Job, JobResult, Limits
from ousast.sandbox.local import Sandbox
from ousast.source.caps import clip

_SECONDS_A_JOB = 45
_MOST_PROOFS = 8
_LONGEST_ERROR = 160
_NO_LINES: LinesRun = {}
# The modules and names that only Windows, macOS or a browser has.
_FOREIGN_MODULE = (
    r"msvcrt|winreg|winsound|nt|msilib|_(winapi|winreg|overlapped|msi|wmi|scproxy)"
    r"|win32\w+|winerror|pywintypes|pythoncom|objc|AppKit|Foundation"
)
_FOREIGN_NAME = (
    r"^(ImportError|AttributeError): .*'(windll|oledll|WinDLL|OleDLL|WINFUNCTYPE|WinError|getwindowsversion)'"
    r"|^ReferenceError: (window|document|navigator|self) is not defined"
)
_LACKS_SOMETHING = r"ImportError|OSError|NotFound|ENOENT|shared object|not found"
_ASKS_THE_PLATFORM = r"\b(sys\.platform|os\.name|platform\.system|process\.platform|os\.platform)\b"
_REFUSES = r"\b(raise|assert|throw)\b"


class RaisedError(NamedTuple):
    error: str
    missing: str = ""
    """The module that was not found, if that is the error."""
    file: str = ""
    """This and `line` give the innermost statement of the tree that the error passed through."""
    line: int = 0

    def is_for_another_platform(self, lines_of: Callable[[str], Sequence[str]]) -> bool:
        """Return whether the code needs something that only another platform has, or refused to run on this one."""
        if self.missing:
            return re.fullmatch(_FOREIGN_MODULE, self.missing.partition(".")[0]) is not None
        if re.search(_FOREIGN_NAME, self.error):
            return True
        lines = lines_of(self.file)[max(self.line - 2, 0) : self.line] if self.file else []
        return bool(lines and re.search(_REFUSES, lines[-1]) and re.search(_ASKS_THE_PLATFORM, "\n".join(lines)))


class MarkerResult(NamedTuple):
    """What came of trying the markers on one entry point."""

    problem: RaisedError | None = None
    """The error with which the entry point's module failed to load."""
    proofs: Sequence[str] = ()
    """Testcases that an oracle stopped. They are only hints until they are confirmed."""
    tries: int = 0
    stalls: int = 0
    """How many of the tries did not end in time."""
    failure: RaisedError | None = None
    """The last exception that ended a try, unless an earlier one was for a missing module."""
    loading: LinesRun = _NO_LINES
    """The lines that ran while the module was being loaded."""
    ran: LinesRun = _NO_LINES
    """The lines that ran during the tries."""
    sinks: LinesRun = _NO_LINES
    """Lines that are certain to have run during the tries. Each lead's is among them if it did."""
    is_fatal: bool = False
    """Whether this entry point ended the process before anything was logged."""

    @property
    def may_depend_on_the_machine(self) -> bool:
        """Whether a machine with other libraries, programs or speed might have given another result."""
        lacks_something = self.failure and (self.failure.missing or re.search(_LACKS_SOMETHING, self.failure.error))
        return bool(self.problem or self.proofs or self.stalls or lacks_something)

    def has_run(self, file: str, line: int) -> bool:
        return line in self.sinks.get(file, ())

    @classmethod
    def read(cls, fields: Mapping[str, Any], hide_secrets: Callable[[str], str]) -> "MarkerResult":
        """The fields come from the target's process, so any of them may be malformed and raise."""
        return cls(
            problem=_failure(fields["problem"], hide_secrets),
            proofs=list(map(str, fields["proofs"][:_MOST_PROOFS])),
            tries=int(fields["tries"]),
            stalls=int(fields["stalls"]),
            failure=_failure(fields["failure"], hide_secrets),
            loading=read_lines(fields["loading"]),
            ran=read_lines(fields["ran"]),
            sinks=read_lines(fields["sinks"]),
        )

    @classmethod
    def stored(cls, row: Sequence[Any]) -> "MarkerResult":
        flat = cls(*row)
        problem, failure = (RaisedError(*one) if one else None for one in (flat.problem, flat.failure))
        return flat._replace(problem=problem, failure=failure)


class MarkerSearch(NamedTuple):
    executor: Executor
    sandbox: Sandbox
    """It may be on a cluster. What a search finds is only a hint until it is confirmed on this machine."""

    @property
    def launcher(self) -> Launcher:
        language = self.executor.language
        assert language.oracle
        return language.oracle.launcher(language.scripts.run, "search", "tree", "entry-points.json", "log")

    def send(self, entry_points: Sequence[Mapping[str, object]]) -> dict[str, MarkerResult]:
        """Return a result for each entry point that one job got through, by the entry point's `id`.

        From a worker, only uneventful results are accepted. The other entry points are tried again on this machine.
        """
        job = self.executor.language.portable(self._job(entry_points), ["log"], self._has_answered)
        with self.sandbox.run(job) as result:
            answers = self._answers(result)
        doubtful = {name for name, answer in answers.items() if result.worker and answer.may_depend_on_the_machine}
        if doubtful:
            with self.sandbox.run(self._job([one for one in entry_points if str(one["id"]) in doubtful])) as result:
                answers = {name: one for name, one in answers.items() if name not in doubtful} | self._answers(result)
        self.log_lines(answers)
        return answers

    def measure(self, testcases: Sequence[bytes]) -> None:
        """Run testcases once more, only to log their lines. Tracing would change the run that they are judged by."""
        sources = (testcase.decode(errors="replace") for testcase in testcases)
        if testcases:
            self.send([{"id": number, "testcases": [source], "sinks": []} for number, source in enumerate(sources)])

    def log_lines(self, answers: Mapping[str, MarkerResult]) -> None:
        self.executor.stage.log_lines(united(lines for one in answers.values() for lines in (one.loading, one.ran)))

    def _job(self, entry_points: Sequence[Mapping[str, object]]) -> Job:
        language, (command, files) = self.executor.language, self.launcher
        files |= {"entry-points.json": json.dumps(entry_points).encode()}
        script = language.scripts.wrapper + shlex.join(command)
        return language.job(script, self.executor.stage.inputs, files, Limits(_SECONDS_A_JOB))

    def _answers(self, result: JobResult) -> dict[str, MarkerResult]:
        return dict(_logged(result.read("log") or b"", self.executor.hide_secrets))

    def _has_answered(self, result: JobResult) -> bool:
        return bool(self._answers(result))


def _logged(log: bytes, hide_secrets: Callable[[str], str]) -> Iterator[tuple[str, MarkerResult]]:
    for line in log.splitlines():
        with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
            fields = json.loads(line)
            yield str(fields["id"]), MarkerResult.read(fields, hide_secrets)


def _failure(fields: Mapping[str, Any] | None, hide_secrets: Callable[[str], str]) -> RaisedError | None:
    if not fields:
        return None
    error, missing = (clip(hide_secrets(str(fields[name])).strip(), _LONGEST_ERROR) for name in ("error", "missing"))
    return RaisedError(error, missing, str(fields["file"]), int(fields["line"]))
