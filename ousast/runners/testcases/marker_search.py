"""Runs many testcases in one Python or Node process, to see which reach a dangerous call and which lines run."""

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
    """The name of the module that could not be imported, if that was the error. Otherwise it is empty."""
    file: str = ""
    """The file of the innermost frame in the target's code that the error passed through.

    `line` is that frame's line.
    """
    line: int = 0

    def is_for_another_platform(self, lines_of: Callable[[str], Sequence[str]]) -> bool:
        """Return whether the error shows that the code is meant for another platform, such as Windows or a browser."""
        if self.missing:
            return re.fullmatch(_FOREIGN_MODULE, self.missing.partition(".")[0]) is not None
        if re.search(_FOREIGN_NAME, self.error):
            return True
        lines = lines_of(self.file)[max(self.line - 2, 0) : self.line] if self.file else []
        return bool(lines and re.search(_REFUSES, lines[-1]) and re.search(_ASKS_THE_PLATFORM, "\n".join(lines)))


class MarkerResult(NamedTuple):
    """The result of sending harmless injection strings to one function or route of the target."""

    problem: RaisedError | None = None
    """The error with which the entry point's module failed to load."""
    proofs: Sequence[str] = ()
    """The testcases that seemed to prove an injection. They are only hints until they are run again and confirmed."""
    tries: int = 0
    stalls: int = 0
    """How many of the testcases ran out of time."""
    failure: RaisedError | None = None
    """The last exception that ended a testcase. If one was for a missing module, that one is kept instead."""
    loading: LinesRun = _NO_LINES
    """The lines that ran while the module was being loaded."""
    ran: LinesRun = _NO_LINES
    """The lines that ran while the testcases were running, after the module had loaded."""
    sinks: LinesRun = _NO_LINES
    """The lines that are certain to have run in the testcases. A suspected dangerous call is listed here if it ran."""
    is_fatal: bool = False
    """Whether the process died while it tested this function or route, before it logged any result."""

    @property
    def may_depend_on_the_machine(self) -> bool:
        """Whether a machine with other libraries, programs or speed might have given a different result."""
        lacks_something = self.failure and (self.failure.missing or re.search(_LACKS_SOMETHING, self.failure.error))
        return bool(self.problem or self.proofs or self.stalls or lacks_something)

    def has_run(self, file: str, line: int) -> bool:
        return line in self.sinks.get(file, ())

    @classmethod
    def read(cls, fields: Mapping[str, Any], hide_secrets: Callable[[str], str]) -> "MarkerResult":
        """Make a result from a line of the search's JSON log.

        The target could have written it, so bad fields may raise.
        """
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
    """The sandbox in which the search runs.

    It may be on a cluster, so its finds are only hints until confirmed here.
    """

    @property
    def launcher(self) -> Launcher:
        language = self.executor.language
        assert language.oracle
        return language.oracle.launcher(language.scripts.run, "search", "tree", "entry-points.json", "log")

    def send(self, entry_points: Sequence[Mapping[str, object]]) -> dict[str, MarkerResult]:
        """Test these functions or routes in one job, and return a result for each that it finished, keyed by `id`.

        If a cluster's worker reports an injection, a timeout or something missing, that one is tested again on this
        machine.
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
        """Run testcases again, only to record which lines they run.

        This is a separate run because tracing could change the outcome of the run that decides whether they crash.
        """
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
