"""Parses sanitizer logs whose stack traces still hold raw addresses, not function names and lines."""

import re
from typing import NamedTuple

FRAME = re.compile(r"^ *#(\d+) (?:0x[0-9a-f]+ +|<null> <null> )\((.*?)\+(0x[0-9a-f]+)\).*$", re.MULTILINE)

_HEADLINE = re.compile(
    r"^(?:==\d+==)?(?:ERROR|WARNING): (\w+)Sanitizer: (\S.*)|^.*?: runtime error: (.*)", re.MULTILINE
)
_SUMMARY = re.compile(r"^SUMMARY: \w+Sanitizer: (data race|[\w-]+)(?=[^\w-])", re.MULTILINE)
_ACCESS = re.compile(r"\b(READ|WRITE|Read|Write)(?: of size \d+| memory access)")
_ADDRESS = re.compile(r"on unknown address (0x[0-9a-f]+)")
_OUR_BINARY = re.compile(r"(^|/)harness$|/binaries/[^/]+$")
_NEAR_ZERO = 0x1000


class SanitizerReport(NamedTuple):
    """One error that a sanitizer reported.

    Each of its stacks holds addresses in the harness's binary, innermost first.
    """

    kind: str
    access: str | None
    fatal: bool
    near_zero: bool
    stack: tuple[int, ...]
    freed_at: tuple[int, ...]
    allocated_at: tuple[int, ...]


def addresses(text: str) -> tuple[int, ...]:
    return tuple(int(frame[3], 16) for frame in FRAME.finditer(text) if _OUR_BINARY.search(frame[2]))


def stacks(text: str) -> list[tuple[int, ...]]:
    return [addresses(block) for block in re.split(r"(?m)^(?= *#0 )", text)[1:]]


def read_report(log: str) -> SanitizerReport | None:
    """Return the report of the memory fault that ended the process, or else the first report in the log."""
    headlines = list(_HEADLINE.finditer(log))
    ends = [*(headline.start() for headline in headlines[1:]), len(log)]
    reports = [_report(headline, log[headline.start() : end]) for headline, end in zip(headlines, ends, strict=False)]
    # An index that stays inside its object can zero a pointer, and so seem to be no more than a null dereference.
    return max(reports, key=lambda one: one.fatal and not one.near_zero and one.kind != "ABRT", default=None)


def without_aftermath(log: str) -> str:
    """Return the log without the errors that only followed from a first bad read.

    A run is allowed to go on after a bad read in a library call such as `memcpy`. If that same call then makes a bad
    write, the write's report replaces the read's. Otherwise the log is cut after the read.
    """
    faults = [headline for headline in _HEADLINE.finditer(log) if headline[1] == "Address"]
    if len(faults) < 2:
        return log
    start, cut = faults[0].start(), faults[1].start()
    first, second = _report(faults[0], log[start:cut]), _report(faults[1], log[cut:])
    if first.access != "READ":
        return log
    # The innermost frame is the sanitizer's own, which checks the two ranges in two places.
    is_same_call = second.access == "WRITE" and first.stack[1:] == second.stack[1:]
    return log[:start] + log[cut:] if is_same_call else log[:cut]


def _report(headline: re.Match[str], text: str) -> SanitizerReport:
    summary = _SUMMARY.search(text)
    kind = summary[1] if summary else (headline[2] or "undefined-behavior").split()[0]
    access = _ACCESS.search(text)
    address = _ADDRESS.search(text) if kind in ("SEGV", "BUS") else None
    # For an address that the processor cannot represent, the kernel reports zero.
    near_zero = bool(address and int(address[1], 16) < _NEAR_ZERO and "high value address" not in text)
    stack = next(iter(stacks(text)), ())
    if kind == "data race":
        # Either access may come second and be reported first, but it is one bug.
        stack, access = min(filter(None, stacks(text)[:2]), default=()), None
    return SanitizerReport(
        kind=kind.replace(" ", "-"),
        access=access[1].upper() if access else None,
        fatal=headline[1] is not None,
        near_zero=near_zero,
        stack=stack,
        freed_at=next(iter(stacks(text.partition("freed by thread")[2])), ()),
        allocated_at=next(iter(stacks(text.partition("allocated by thread")[2])), ()),
    )
