"""The kinds of crash, and the reasons to reject one. Listings need these, and none of what runs code."""

from enum import StrEnum

PROPERTY_PREFIX = "property_"
"""An added driver states a property with a function whose name starts so, and which aborts if it does not hold."""
PROPERTY_VIOLATION = "property-violation"

# One bad index lands in a red zone, in unmapped memory or past an array, depending on its value and its caller.
_OUT_OF_BOUNDS = (
    *("-buffer-overflow", "-buffer-underflow", "container-overflow", "-param-overlap", "negative-size-param"),
    *("out-of-bounds-index", "unknown-crash", "SEGV", "BUS"),
)


class Injection(StrEnum):
    """What a sink oracle can show. The names are those of the leads."""

    COMMAND = "command-injection"
    SQL = "sql-injection"
    CODE = "code-injection"
    TEMPLATE = "template-injection"
    PATH = "path-traversal"
    DESERIALIZATION = "unsafe-deserialization"
    REQUEST = "server-side-request-forgery"
    PROTOTYPE = "prototype-pollution"


class Fault(StrEnum):
    """The failures that are findings in a language that checks its own memory."""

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
    """The output matched one of the user's `crash` patterns."""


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


def is_out_of_bounds(kind: str) -> bool:
    return kind.endswith(_OUT_OF_BOUNDS)
