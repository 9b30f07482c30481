"""The result of probing one input: whether it crashed, where, and whether it reached the code that was aimed at."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from ousast.runners.runner import Reach, Trial
from ousast.weaknesses import RejectReason


class VerdictKind(StrEnum):
    """When several harnesses give different verdicts on an input, the one that is listed first here wins."""

    CRASH = "crash"
    REJECTED = "rejected"
    TIMEOUT = "timeout"
    ERROR = "error"
    BUDGET = "budget"
    MISSED = "missed"
    CLEAN = "clean"


class Verdict(NamedTuple):
    verdict: VerdictKind
    harness: str | None = None
    kind: str | None = None
    access: str | None = None
    frames: Sequence[str] = ()
    function: str | None = None
    file: str | None = None
    line: int | None = None
    signature: str | None = None
    reason: str | None = None
    repeat: bool = False
    reached: bool | None = None
    closest: str | None = None
    bundle: str | None = None
    coverage: str | None = None
    """Whether the input reached the code that the probe aimed at, if any: `hit`, `missed` or `unavailable`."""
    new_edges: int | None = None
    detail: str | None = None
    """The failure's message, or the value that reached the dangerous call. It is None for C and C++."""

    def describe(self, frames: int) -> str:
        parts = [self.verdict, self.kind != self.verdict and self.kind, self.access]
        if self.frames:
            parts += [f"at {self.file}:{self.line} in", " < ".join(self.frames[:frames])]
        if self.reached is not None:
            parts.append(f"HIT {self.closest}" if self.reached else f"MISSED, closest: {self.closest or 'none'}")
        elif self.coverage:
            parts.append(f"(coverage {self.coverage})")
        parts += [self.reason and f"({self.reason})", self.repeat and "(from memory)"]
        parts.append(self.detail and f"- {self.detail}")
        return " ".join(part for part in parts if isinstance(part, str))


def with_reach(verdict: Verdict, reach: Reach) -> Verdict:
    """Return the verdict with whether the input reached the code that the probe aimed at.

    A clean run that did not becomes `MISSED`. A crash or an error keeps its verdict, wherever it happened.
    """
    if reach.reached is False and verdict.verdict is VerdictKind.CLEAN:
        verdict = verdict._replace(verdict=VerdictKind.MISSED)
    coverage = {True: "hit", False: "missed", None: "unavailable"}[reach.reached]
    return verdict._replace(reached=reach.reached, closest=reach.closest, new_edges=reach.new_edges, coverage=coverage)


def verdict_on(trial: Trial) -> Verdict:
    crash = trial.crash
    if trial.error:
        return Verdict(VerdictKind.ERROR, trial.harness.name, reason=trial.error)
    if not crash:
        return Verdict(VerdictKind.CLEAN, trial.harness.name, reached=trial.reached)
    outcome = {None: VerdictKind.CRASH, RejectReason.HANG: VerdictKind.TIMEOUT}.get(crash.reason, VerdictKind.REJECTED)
    verdict = Verdict(outcome, trial.harness.name, crash.kind, crash.access, crash.functions)
    if crash.site:
        verdict = verdict._replace(function=crash.site.function, file=crash.site.file, line=crash.site.line)
    return verdict._replace(signature=crash.signature, reason=crash.reason, reached=trial.reached, detail=trial.detail)
