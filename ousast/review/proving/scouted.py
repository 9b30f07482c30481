"""What came of sending a scout to one entry point."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ousast.probe.oracles.reports import LinesRun, read_lines
from ousast.source.caps import clip

_MOST_PROOFS = 8
_LONGEST_ERROR = 160
_NO_LINES: LinesRun = {}


class Failure(NamedTuple):
    error: str
    missing: str = ""
    """The module that was not found, if that is the error."""
    file: str = ""
    """With `line`, the innermost statement of the tree that it passed through."""
    line: int = 0


class Scouted(NamedTuple):
    problem: Failure | None = None
    """Why its module does not load."""
    proofs: Sequence[str] = ()
    """Testcases that an oracle stopped. They are only hints until they are confirmed."""
    tries: int = 0
    stalls: int = 0
    """How many of the tries did not end in time."""
    failure: Failure | None = None
    """The last exception that ended a try."""
    loading: LinesRun = _NO_LINES
    """What ran while its module was loaded."""
    ran: LinesRun = _NO_LINES
    """What ran during the tries."""
    sinks: LinesRun = _NO_LINES
    """Lines that are certain to have run during the tries. Each lead's is among them if it did."""
    is_fatal: bool = False
    """It ended the scout, which told nothing of it."""

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> "Scouted":
        """The fields come from the target's process, so any of them may be malformed and raise."""
        return cls(
            problem=_failure(fields["problem"]),
            proofs=list(map(str, fields["proofs"][:_MOST_PROOFS])),
            tries=int(fields["tries"]),
            stalls=int(fields["stalls"]),
            failure=_failure(fields["failure"]),
            loading=read_lines(fields["loading"]),
            ran=read_lines(fields["ran"]),
            sinks=read_lines(fields["sinks"]),
        )

    @classmethod
    def stored(cls, row: Sequence[Any]) -> "Scouted":
        flat = cls(*row)
        problem, failure = (Failure(*one) if one else None for one in (flat.problem, flat.failure))
        return flat._replace(problem=problem, failure=failure)


def _failure(fields: Mapping[str, Any] | None) -> Failure | None:
    if not fields:
        return None
    error, missing = (clip(str(fields[name]).strip(), _LONGEST_ERROR) for name in ("error", "missing"))
    return Failure(error, missing, str(fields["file"]), int(fields["line"]))
