"""Defines a crash in any language, and the rules that all runners share for judging one.

A crash's signature is a hash that tells whether two crashes are the same bug.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ousast.runners.sanitizer_reports import SanitizerReport
from ousast.sandbox.job import KillReason
from ousast.settings.target import matches
from ousast.storage import digest
from ousast.weaknesses import RejectReason

TREE = "tree/"
"""A stack frame's path starts with this prefix if the frame is in the target's own code."""
DRIVERS = "drivers/"
"""A stack frame's path starts with this prefix if the frame is in a testcase, or a generated or added driver."""

_KEPT_LOG_CHARACTERS = 12_000
_KEPT_FRAMES = 24
_RECURSION_DEPTH = 32
_ALLOCATION_FAILURES = {"allocation-size-too-big", "out-of-memory", "calloc-overflow", "reallocarray-overflow"}
_LIMITS = {
    KillReason.TIME: ("timeout", RejectReason.HANG),
    KillReason.PROCESSES: ("process-limit", RejectReason.PROCESSES),
    KillReason.DISK: ("disk-limit", RejectReason.DISK),
}


class Frame(NamedTuple):
    function: str
    path: str
    line: int
    column: int

    @property
    def file(self) -> str:
        return self.path.removeprefix(TREE)

    @property
    def in_target(self) -> bool:
        return self.path.startswith(TREE)

    @property
    def in_driver(self) -> bool:
        return self.path.startswith(DRIVERS)


class Crash(NamedTuple):
    kind: str
    access: str | None
    frames: tuple[Frame, ...]
    """The frames in the target's own code, innermost first."""
    site: Frame | None
    """The stack frame of the statement that is blamed for the crash."""
    signature: str
    reason: RejectReason | None
    log: str
    """The crash report, with names and lines in place of addresses. A long one is cut to its head and tail."""
    history: tuple[Frame, ...] = ()
    """The target's stack frames from when the misused memory was freed, and from when it was allocated."""

    @property
    def functions(self) -> list[str]:
        return [frame.function for frame in self.frames[:_KEPT_FRAMES]]


def signature_of(family: str, site: Frame | None, statement: str) -> str:
    return digest(family, *((site.file, site.function) if site else ()), statement)[:12]


def blame_signature(harness: str, reason: RejectReason) -> str:
    """Return a signature (a bug's identity) shared by all crashes that are blamed on this harness for this reason."""
    return digest(harness, reason)[:12]


def limit_passed(stop: KillReason | None) -> tuple[str, RejectReason]:
    """Return the kind of crash, and the reason to reject it, for a job that was killed at this limit."""
    return _LIMITS.get(stop or KillReason.MEMORY, ("out-of-memory", RejectReason.MEMORY))


def is_suppressed(site: Frame | None, patterns: tuple[str, ...]) -> bool:
    return bool(site and (matches(site.function, patterns) or matches(site.file, patterns)))


def low_value(report: SanitizerReport) -> RejectReason | None:
    """Return the reason to reject a sanitizer's report as low in value, such as a null dereference, or else None."""
    if report.near_zero or report.kind == "null-pointer-use":
        return RejectReason.NULL
    if report.kind in ("ABRT", "ILL", "TRAP"):
        return RejectReason.ASSERTION
    if report.kind in _ALLOCATION_FAILURES:
        return RejectReason.MEMORY
    # A shallow stack overflows only if the input sets the size of a frame, which can jump past the guard page.
    if report.kind == "stack-overflow" and len(report.stack) > _RECURSION_DEPTH:
        return RejectReason.RECURSION
    return None


def recursing(frames: Sequence[Frame]) -> Frame | None:
    """Return one frame from the repeating calls of a stack overflow.

    The same frame is chosen wherever in the cycle of calls the stack ran out.
    """
    counts = Counter(frame.function for frame in frames)
    cycle = [frame for frame in frames if counts[frame.function] + 1 >= max(counts.values())]
    return min(cycle, key=lambda frame: (frame.path, frame.line), default=None)


def head_and_tail(log: str) -> str:
    if len(log) <= 2 * _KEPT_LOG_CHARACTERS:
        return log
    head = log[:_KEPT_LOG_CHARACTERS].rpartition("\n")[0]
    tail = log[-_KEPT_LOG_CHARACTERS:].partition("\n")[2]
    return f"{head}\n[{len(log) - len(head) - len(tail)} characters left out]\n{tail}"
