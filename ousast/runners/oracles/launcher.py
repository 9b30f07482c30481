"""Starts a language's oracle, and reads its report. It ran beside untrusted code, so any odd report is ignored."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ousast.runners.crash import TREE, Frame
from ousast.weaknesses import Injection, RejectReason

WITNESS = "witness.json"
"""An oracle that finds this file watches the line that it names, and signs its report with the token in it."""

_FOLDER = "ousast_launcher"


class Launcher(NamedTuple):
    command: list[str]
    files: dict[str, bytes]


class Oracle(NamedTuple):
    source: Path
    """The folder of its code."""
    suffix: str
    start: str
    """The interpreter's arguments that start {program} in {folder}."""

    def launcher(self, interpreter: str, program: Literal["launch", "search"], *arguments: str) -> Launcher:
        """Return a command whose paths are relative to the job's folder.

        `launch TREE TESTCASE REPORT [WANT]` runs one testcase, and exits with 1 if it proves an injection.
        `search TREE ENTRY_POINTS LOG` tries the markers on many entry points, and logs the promising testcases.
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
    """Why this hit proves nothing, if that is so."""


class OracleReport(NamedTuple):
    hit: SinkHit | None
    reached: bool | None
    """Whether the wanted function ran, if one was named."""
    token: str = ""
    """This field and the next two are filled in only when the oracle was asked to watch a line."""
    raised: Sequence[str] = ()
    """The names of the exceptions that the watched line raised."""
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
