"""Which failures are worth a finding in each language: those that no one writes on purpose."""

from typing import NamedTuple

from ousast.settings.target import Language
from ousast.weaknesses import Fault, RejectReason


class FailureRules(NamedTuple):
    faults: dict[str, Fault]
    """By a pattern for the message."""
    deliberate: str
    """A statement that fails because it is meant to."""
    documented: str
    """What a function's comment says if the failure is part of its contract. {name} is the exception's."""
    null: str = "(?!)"
    """A testcase that hands over nothing, or a value that no constructor made."""
    wrong_type: str = "(?!)"
    """A message that an argument of another type would explain."""
    rigging: str = "(?!)"
    """What lets a testcase find out where a line lies, or get at what the target keeps private."""


LIMITS = {
    r"^RecursionError|Maximum call stack|^stack overflow|^StackOverflowError": RejectReason.RECURSION,
    r"^MemoryError|^OutOfMemoryError|out of memory|^memory allocation of": RejectReason.MEMORY,
    r"all goroutines are asleep": RejectReason.HANG,
}
MISSING_DEPENDENCY = (
    r"^(ModuleNotFoundError|ImportError|(Exception in thread .*)?NoClassDefFoundError|\S*PackageNotFoundError)"
    r"|^Error.*Cannot find (module|package)"
)

RULES = {
    # In these two any argument may be of any type, and a KeyError or a TypeError is how a library says no.
    Language.PYTHON: FailureRules(
        faults={
            r"^IndexError: (\w+ )*index out of range": Fault.INDEX,
            r"^ZeroDivisionError": Fault.DIVISION,
            r"^(UnboundLocalError|NameError)": Fault.UNDEFINED,
        },
        deliberate=r"(^|[:;] ?)(raise|assert)\b",
        documented=r"\b({name}|LookupError|ArithmeticError)\b",
        wrong_type=r"^(TypeError|AttributeError)",
    ),
    Language.NODE: FailureRules(
        faults={
            r"^RangeError.*(ERR_BUFFER_OUT_OF_BOUNDS|\"offset\" is out of range|outside the bounds)": Fault.INDEX,
            r"^ReferenceError: (?!(window|document|navigator|self) )": Fault.UNDEFINED,
        },
        deliberate=r"\bthrow\b|\bnew \w*(Error|Exception)\b|\bassert\b|\breject\(",
        documented=r"(?i)\bthrows?\b",
        wrong_type=r"^TypeError",
        rigging=r"\bousast_launcher\b",
    ),
    Language.GO: FailureRules(
        faults={
            r"^runtime error: (index out of range|slice bounds out of range|cannot convert slice)": Fault.INDEX,
            r"nil pointer dereference|^assignment to entry in nil map": Fault.NULL,
            r"^runtime error: integer divide by zero": Fault.DIVISION,
            r"^runtime error: (makeslice|growslice|negative shift)|negative Repeat count": Fault.SIZE,
            r"^interface conversion": Fault.CAST,
            r"^(DATA RACE|concurrent map)": Fault.RACE,
        },
        # `_ = b[3]` has no other purpose than to insist on a length.
        deliberate=r"\b[pP]anic(f|ln)?\(|\b[mM]ust\w*\(|^_ = \w+\[\d+\]",
        documented=r"(?i)\bpanic",
        null=r"[(,:]\s*nil\b|\bvar \w+ \*?\w+\.[A-Z]\w*\s*\n|\w\.[A-Z]\w*\{\}|\bnew\(\w+\.",
        rigging=r'go:linkname|"unsafe"|\.(FuncForPC|Callers?)\(',
    ),
    Language.RUST: FailureRules(
        faults={
            r"^(index out of bounds|range \w+ index|slice index|(\w+ )?byte index|begin <= end|mid > len)": Fault.INDEX,
            r"^attempt to .* with overflow": Fault.OVERFLOW,
            r"^attempt to (divide by zero|calculate the remainder)": Fault.DIVISION,
            r"^capacity overflow|source slice length": Fault.SIZE,
            r"^called `(Option|Result)::unwrap\(\)`": Fault.UNWRAP,
        },
        deliberate=r"\b(panic|unreachable|unimplemented|todo|(debug_)?assert\w*)!|\.expect\(",
        documented=r"(?i)\bpanic",
        rigging=r"#\[path\b|\binclude!|\bset_hook\b|\bBacktrace::",
    ),
    Language.JAVA: FailureRules(
        faults={
            r"^(Array|String)?IndexOutOfBoundsException|^Buffer(Under|Over)flowException": Fault.INDEX,
            r"^NullPointerException": Fault.NULL,
            r"^ArithmeticException: / by zero": Fault.DIVISION,
            r"^NegativeArraySizeException": Fault.SIZE,
            r"^ClassCastException": Fault.CAST,
        },
        deliberate=r"\bthrow\b|\bnew \w*(Error|Exception)\b|\bassert\b|\b(requireNonNull|check[A-Z]\w*)\(",
        documented=r"@(throws|exception) +(\w+\.)*({name}|IndexOutOfBoundsException|RuntimeException)",
        null=r"[(,=]\s*null\b",
        rigging=r"\b([gs]etStackTrace|(try)?[sS]etAccessible|defineClass|privateLookupIn)\b",
    ),
}
