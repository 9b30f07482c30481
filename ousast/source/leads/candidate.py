"""A candidate, and the families of flaw that it may belong to."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

from ousast.source.facts import Function

EVIDENCE_WIDTH = 200


class Family(StrEnum):
    SHELL = "shell"
    SQL = "sql"
    CODE = "code"
    TEMPLATE = "template"
    PATH = "path"
    DESERIALIZATION = "deserialization"
    SSRF = "ssrf"
    REDIRECT = "redirect"
    MARKUP = "markup"
    PROTOTYPE = "prototype"
    ACCESS = "access"
    OTHER = "other"


class Profile(NamedTuple):
    title: str
    cwe: int
    severity: Literal["high", "medium", "low"]
    question: str
    related: tuple[int, ...] = ()
    """Other CWEs under which tools file it."""


FAMILIES = {
    Family.SHELL: Profile(
        "command injection", 78, "high", "Can outside input change which command runs, or its options?", (77, 88)
    ),
    Family.SQL: Profile(
        "SQL injection", 89, "high", "Can outside input change the query itself, not just a bound value?", (564, 943)
    ),
    Family.CODE: Profile(
        "code injection", 94, "high", "Can outside input be run or loaded as code?", (95, 96, 98, 470, 917)
    ),
    Family.TEMPLATE: Profile(
        "template injection", 1336, "high", "Can outside input become part of a template's source, not just its data?"
    ),
    Family.PATH: Profile(
        "path traversal", 22, "high", "Can outside input name a file outside the intended folder?", (23, 36, 73)
    ),
    Family.DESERIALIZATION: Profile(
        "unsafe deserialization", 502, "high", "Can untrusted bytes reach a decoder that builds arbitrary objects?"
    ),
    Family.SSRF: Profile(
        "server-side request forgery", 918, "medium", "Can outside input choose the host that the server contacts?"
    ),
    Family.REDIRECT: Profile("open redirect", 601, "low", "Can outside input send a user on to another site?"),
    Family.MARKUP: Profile(
        "cross-site scripting", 79, "medium", "Can outside input reach a page without the right encoding?", (80, 116)
    ),
    Family.PROTOTYPE: Profile(
        "prototype pollution", 1321, "medium", "Can a key from outside, such as `__proto__`, write to a prototype?"
    ),
    Family.ACCESS: Profile(
        "missing access control",
        862,
        "high",
        "Can a caller read or change something here without the check that it should need?",
        (284, 285, 306, 639, 863),
    ),
    Family.OTHER: Profile(
        "other weakness", 20, "low", "Is the reported weakness real, and can outside input reach it?"
    ),
}


class Candidate(NamedTuple):
    function: Function
    line: int
    family: Family
    evidence: str
    """One short line, harmless to print."""
    score: float
    """From 0 to 100. It orders work and proves nothing."""
    origin: str
    """`sink`, `caller` (of a wrapper of a sink), `route`, or `sarif:` and the tool's name."""


def best_first(found: Iterable[Candidate]) -> list[Candidate]:
    """The best for each function and family, in a fixed order."""
    best: dict[tuple[Function, Family], Candidate] = {}
    for one in sorted(found, key=lambda one: (-one.score, one.function.file, one.line, one.family, one.evidence)):
        best.setdefault((one.function, one.family), one)
    return list(best.values())
