"""Reads what an oracle wrote. It ran beside untrusted code, so a report of any other shape is ignored."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ousast.runners.crash import TREE, Frame
from ousast.weaknesses import Injection, RejectReason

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
