"""Starts a language's oracle (the injection check inside a testcase's process), and reads the report that it writes.

The oracle runs beside untrusted code, so a malformed report is ignored.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ousast.runners.crash import TREE, Frame
from ousast.weaknesses import Injection, RejectReason

WITNESS = "witness.json"
"""The file that tells the in-process check which source line to watch for exceptions.

It also holds a secret token. The check copies it into its report, which shows that no testcase wrote the report.
"""

_FOLDER = "ousast_launcher"


class Launcher(NamedTuple):
    command: list[str]
    files: dict[str, bytes]


class Oracle(NamedTuple):
    source: Path
    """The folder that holds the source files of this language's injection check."""
    suffix: str
    start: str
    """A template for the interpreter's arguments. `{program}` is the script to start, and `{folder}` is where it is."""

    def launcher(self, interpreter: str, program: Literal["launch", "search"], *arguments: str) -> Launcher:
        """Return the command and the files that start one of the oracle's two programs. Paths are relative to the job.

        `launch TREE TESTCASE REPORT [WANT]` runs one testcase, and exits with 1 if that proves an injection.

        `search TREE ENTRY_POINTS LOG` sends harmless injection strings to many functions and routes, and logs the
        testcases that seem to prove an injection.
        """
        start = self.start.format(folder=_FOLDER, program=program).split()
        return Launcher([interpreter, *start, *arguments], dict(_files(self)))


@cache
def _files(oracle: Oracle) -> dict[str, bytes]:
    paths = [*sorted(oracle.source.glob(f"*{oracle.suffix}")), Path(__file__).with_name("rules.json")]
    return {f"{_FOLDER}/{path.name}": path.read_bytes() for path in paths}


_LONGEST_DETAIL = 400
_REASONS = {
    None: None,
    "testcase": RejectReason.TESTCASE,
    "private": RejectReason.PRIVATE,
    "job": RejectReason.STATED_JOB,
}

LinesRun = Mapping[str, Sequence[int]]
"""The numbers of the lines that ran, by their file's path in the tree."""


class SinkHit(NamedTuple):
    kind: str
    frames: list[Frame]
    """The frames in the target's own code, innermost first."""
    detail: str
    reason: RejectReason | None
    """Why this dangerous call proves no bug in the target, or None if it does prove one."""


class OracleReport(NamedTuple):
    hit: SinkHit | None
    reached: bool | None
    """Whether the function that the probe asked about was run. It is None if the probe named no function."""
    token: str = ""
    """The secret token that the oracle was given, which shows that the testcase did not write this report.

    `token`, `raised` and `is_tampered` are set only in the second run that checks whether a crash was forged.
    """
    raised: Sequence[str] = ()
    """The names of the exceptions that were raised by the source line that the oracle was told to watch."""
    is_tampered: bool = False


def read_oracle_report(data: bytes) -> OracleReport:
    try:
        fields = json.loads(data)
        reached = None if fields["reached"] is None else bool(fields["reached"])
        report, told = OracleReport(_hit(fields["hit"]) if fields["hit"] else None, reached), fields.get("testimony")
        if not told:
            return report
        raised = list(map(str, told["raised"]))
        return report._replace(token=str(told["token"]), raised=raised, is_tampered=bool(told.get("is_tampered")))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return OracleReport(None, None)


def read_lines(fields: Any) -> LinesRun:
    return {str(file): sorted(set(map(int, lines))) for file, lines in dict(fields).items()}


def _hit(fields: dict[str, Any]) -> SinkHit:
    frames = [Frame(str(function), f"{TREE}{file}", int(line), 0) for function, file, line in fields["frames"]]
    reason = _REASONS[fields["reason"]] if frames else RejectReason.TESTCASE
    return SinkHit(Injection(fields["kind"]).value, frames, str(fields["detail"])[:_LONGEST_DETAIL], reason)
