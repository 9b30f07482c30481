"""The table of weaknesses, and the reasons to reject a crash. Every probe imports this module, so it must load fast."""

import re
from enum import StrEnum
from typing import NamedTuple

PROPERTY_PREFIX = "property_"
"""In a driver, a function whose name starts with this prefix tests a rule of the API, and aborts if it is broken."""
PROPERTY_VIOLATION = "property-violation"
OTHER_WEAKNESS = "other-weakness"
UNSPECIFIED = "unspecified"
"""The name of the class of weakness for a flaw that has neither a name nor a CWE."""

# One bad index lands in a red zone, in unmapped memory or past an array, depending on its value and its caller.
_OUT_OF_BOUNDS = (
    *("-buffer-overflow", "-buffer-underflow", "container-overflow", "-param-overlap", "negative-size-param"),
    *("out-of-bounds-index", "unknown-crash", "SEGV", "BUS"),
)


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The severity as a number to sort by, where 0 is the most severe."""
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Injection(StrEnum):
    """The weaknesses that ousast can prove by running the code and seeing marked input reach a dangerous call."""

    COMMAND = "command-injection"
    SQL = "sql-injection"
    CODE = "code-injection"
    TEMPLATE = "template-injection"
    PATH = "path-traversal"
    DESERIALIZATION = "unsafe-deserialization"
    REQUEST = "server-side-request-forgery"
    PROTOTYPE = "prototype-pollution"


class Fault(StrEnum):
    """The names of the failures that count as findings in a memory-safe language."""

    INDEX = "index-out-of-range"
    NULL = "nil-dereference"
    OVERFLOW = "integer-overflow"
    DIVISION = "integer-divide-by-zero"
    SIZE = "size-out-of-range"
    CAST = "failed-cast"
    UNWRAP = "failed-unwrap"
    UNDEFINED = "undefined-variable"
    RACE = "data-race"
    DECLARED = "declared-crash"
    """The program's output matched one of the patterns in the user's `crash` setting."""


class RejectReason(StrEnum):
    """Why a crash is in the rejected index."""

    NULL = "null dereference"
    ASSERTION = "assertion or abort"
    EXCEPTION = "uncaught exception"
    MEMORY = "out of memory"
    PROCESSES = "too many processes"
    DISK = "out of disk space"
    RECURSION = "plain recursion"
    HANG = "hang"
    FLAKY = "flaky"
    DRIVER = "the driver's fault"
    MISUSE = "a model judged that the driver misuses the API"
    UNSAFE_API = "the API is documented as unsafe or for trusted input"
    TESTCASE = "the testcase's own doing"
    PRIVATE = "not reached through a public function or a route"
    STATED_JOB = "the function's stated job is to do this with what it is given"
    DELIBERATE = "raised on purpose"
    DEPENDENCY = "in a dependency"
    SUPPRESSED = "suppressed in target.toml"


EXHAUSTION = {RejectReason.HANG, RejectReason.MEMORY, RejectReason.PROCESSES, RejectReason.DISK}
DENIAL_OF_SERVICE = {
    RejectReason.NULL,
    RejectReason.ASSERTION,
    RejectReason.EXCEPTION,
    RejectReason.RECURSION,
    *EXHAUSTION,
}


class Weakness(NamedTuple):
    name: str
    """The weakness's name, as stored in the `kind` field of findings and leads."""
    cwe: int
    severity: Severity
    family: str = ""
    """The name under which `learn` stores examples of this weakness and of its near relatives."""
    words: str = ""
    """A regular expression for the names that people and scanners give to this weakness's `family`."""
    related: tuple[int, ...] = ()
    """The other CWE numbers that stand for the same weakness."""
    rule: str = ""
    """This weakness's name in the rules for tracing data flow. It is empty if the weakness cannot be a lead."""
    question: str = ""
    """The question that a model is asked when it reviews a lead with this weakness."""
    scanner_cwes: tuple[int, ...] = ()
    """Further CWEs that count as this weakness in another scanner's results. The `learn` package ignores them."""


_HIGH, _MEDIUM, _LOW = Severity

# Where a text fits the `words` of several rows, the first row wins.
# fmt: off
_TABLE = (
    Weakness(Injection.COMMAND, 78, _HIGH, "command-injection", r"(command|shell|argument).?inj", (77, 88),
             "shell", "Can outside input change which command runs, or its options?"),
    Weakness(Injection.SQL, 89, _HIGH, "sql-injection", r"sql.?inj|\bsqli\b", (564, 943),
             "sql", "Can outside input change the query itself, not just a bound value?"),
    Weakness(Injection.CODE, 94, _HIGH, "code-injection", r"(code|eval).?inj", (95,),
             "code", "Can outside input be run or loaded as code?", scanner_cwes=(96, 98, 470, 917)),
    Weakness(Injection.TEMPLATE, 1336, _HIGH, "code-injection", r"template.?inj|\bssti\b", (),
             "template", "Can outside input become part of a template's source, not just its data?"),
    Weakness(Injection.PATH, 22, _HIGH, "path-traversal", r"(path|directory).?traversal|zip.?slip", (23, 36, 73),
             "path", "Can outside input name a file outside the intended folder?"),
    Weakness(Injection.DESERIALIZATION, 502, _HIGH, "unsafe-deserialization", r"deseriali[sz]", (),
             "deserialization", "Can untrusted bytes reach a decoder that builds arbitrary objects?"),
    Weakness(Injection.REQUEST, 918, _MEDIUM, "request-forgery", r"\bssrf\b|server.side.request|^request.forgery", (),
             "ssrf", "Can outside input choose the host that the server contacts?"),
    Weakness(Injection.PROTOTYPE, 1321, _MEDIUM, "", "", (),
             "prototype", "Can a key from outside, such as `__proto__`, write to a prototype?"),
    Weakness("open-redirect", 601, _LOW, "open-redirect", r"open.?redirect", (),
             "redirect", "Can outside input send a user on to another site?"),
    Weakness("cross-site-scripting", 79, _MEDIUM, "output-encoding", r"\bxss\b|cross.site.scripting|output.encoding",
             (80, 116), "markup", "Can outside input reach a page without the right encoding?"),
    Weakness("missing-access-control", 862, _HIGH, "access-control", r"access.control|authori[sz]ation|\bidor\b",
             (284, 285, 306, 639, 863),
             "access", "Can a caller read or change something here without the check that it should need?"),
    Weakness(OTHER_WEAKNESS, 20, _LOW, "", "", (),
             "other", "Is the reported weakness real, and can outside input reach it?"),

    Weakness(Fault.OVERFLOW, 190, _LOW, "integer-overflow", r"integer.(over|under)flow", (191,)),
    Weakness("signed-integer-overflow", 190, _LOW, "integer-overflow"),
    Weakness("out-of-bounds-index", 129, _MEDIUM, "out-of-bounds",
             r"(buffer|heap).(over|under)|out.of.bound|\boob\b|over.?read|off.by.one",
             (119, 120, 121, 122, 124, 125, 126, 127)),
    Weakness(Fault.INDEX, 129, _MEDIUM, "out-of-bounds"),
    Weakness("negative-size-param", 787, _HIGH, "out-of-bounds"),
    Weakness("heap-use-after-free", 416, _HIGH, "lifetime", r"use.after.(free|return|scope)|\buaf\b"),
    Weakness("double-free", 415, _HIGH, "lifetime", r"double.free"),
    Weakness("bad-free", 590, _HIGH, "lifetime"),
    Weakness("stack-use-after-return", 562, _MEDIUM, "lifetime"),
    Weakness("stack-use-after-scope", 825, _MEDIUM, "lifetime"),
    Weakness(Fault.NULL, 476, _LOW, "null-dereference", r"null.(pointer.|ptr.)?deref"),
    Weakness("stack-overflow", 789, _MEDIUM),
    Weakness("use-of-uninitialized-value", 457, _MEDIUM),
    Weakness(Fault.UNDEFINED, 457, _LOW),
    Weakness(Fault.RACE, 362, _MEDIUM),
    Weakness("alloc-dealloc-mismatch", 762, _LOW),
    Weakness("new-delete-type-mismatch", 762, _LOW),
    Weakness("FPE", 369, _LOW),
    Weakness(Fault.DIVISION, 369, _LOW),
    Weakness(Fault.SIZE, 1284, _LOW),
    Weakness(Fault.CAST, 704, _LOW),
    Weakness(Fault.UNWRAP, 248, _LOW),
    Weakness(Fault.DECLARED, 248, _LOW),
    Weakness(PROPERTY_VIOLATION, 684, _LOW),
)
# fmt: on
WEAKNESSES = {weakness.name: weakness for weakness in _TABLE}
BY_RULE = {weakness.rule: weakness for weakness in _TABLE if weakness.rule}
_OVERFLOWING_WRITES = {"heap-buffer-overflow": 122, "stack-buffer-overflow": 121}


def is_out_of_bounds(kind: str) -> bool:
    return kind.endswith(_OUT_OF_BOUNDS)


def weakness_of(kind: str, access: str | None) -> Weakness:
    """Return the weakness for this kind of crash. For an out-of-bounds access, a WRITE is more severe than a READ."""
    if kind in WEAKNESSES:
        return WEAKNESSES[kind]
    if kind.endswith("-param-overlap"):
        return Weakness(kind, 475, _LOW)
    if not is_out_of_bounds(kind):
        return Weakness(kind, 758, _LOW)
    if access == "WRITE":
        return Weakness(kind, _OVERFLOWING_WRITES.get(kind, 787), _HIGH)
    return Weakness(kind, 125 if access == "READ" else 119, _MEDIUM)


def harm(kind: str, access: str | None) -> tuple[int, bool]:
    """Return a key that sorts crashes from least to most harmful: by severity, and then with writes above reads."""
    return -weakness_of(kind, access).severity.rank, access == "WRITE"


def family_of(kind: str, cwe: str = "") -> str:
    """Return the family, or class of weakness, for a flaw's name and CWE from any source.

    A known CWE takes priority over the name. A name that matches no family becomes a family of its own.
    """
    stated = re.search(r"\d{1,6}", cwe) or re.search(r"(?i)(?<=cwe\W)\d{1,6}", kind)
    number = int(stated[0]) if stated else None
    by_cwe = next((row.family for row in _TABLE if number in (row.cwe, *row.related)), None)
    name = re.sub(r"[\W_]+", "-", kind.lower()).strip("-")[:60]
    return by_cwe or family_named_in(name) or name or (f"cwe-{number}" if number else UNSPECIFIED)


def family_named_in(text: str) -> str | None:
    return next((row.family for row in _TABLE if row.words and re.search(row.words, text, re.IGNORECASE)), None)
