"""A weakness class and a severity for each kind of crash, by rule."""

from enum import StrEnum
from typing import NamedTuple

from ousast.weaknesses import PROPERTY_VIOLATION, Fault, Injection, is_out_of_bounds


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Grade(NamedTuple):
    cwe: str
    severity: Severity


_WRITES = {"heap-buffer-overflow": "CWE-122", "stack-buffer-overflow": "CWE-121"}
_BY_KIND = {
    "heap-use-after-free": Grade("CWE-416", Severity.HIGH),
    "double-free": Grade("CWE-415", Severity.HIGH),
    "bad-free": Grade("CWE-590", Severity.HIGH),
    "negative-size-param": Grade("CWE-787", Severity.HIGH),
    "stack-use-after-return": Grade("CWE-562", Severity.MEDIUM),
    "stack-use-after-scope": Grade("CWE-825", Severity.MEDIUM),
    "stack-overflow": Grade("CWE-789", Severity.MEDIUM),
    "use-of-uninitialized-value": Grade("CWE-457", Severity.MEDIUM),
    "data-race": Grade("CWE-362", Severity.MEDIUM),
    "out-of-bounds-index": Grade("CWE-129", Severity.MEDIUM),
    "alloc-dealloc-mismatch": Grade("CWE-762", Severity.LOW),
    "new-delete-type-mismatch": Grade("CWE-762", Severity.LOW),
    "FPE": Grade("CWE-369", Severity.LOW),
    "integer-divide-by-zero": Grade("CWE-369", Severity.LOW),
    "signed-integer-overflow": Grade("CWE-190", Severity.LOW),
    PROPERTY_VIOLATION: Grade("CWE-684", Severity.LOW),
    Fault.INDEX: Grade("CWE-129", Severity.MEDIUM),
    Fault.NULL: Grade("CWE-476", Severity.LOW),
    Fault.OVERFLOW: Grade("CWE-190", Severity.LOW),
    Fault.SIZE: Grade("CWE-1284", Severity.LOW),
    Fault.CAST: Grade("CWE-704", Severity.LOW),
    Fault.UNWRAP: Grade("CWE-248", Severity.LOW),
    Fault.UNDEFINED: Grade("CWE-457", Severity.LOW),
    Fault.DECLARED: Grade("CWE-248", Severity.LOW),
    Injection.COMMAND: Grade("CWE-78", Severity.HIGH),
    Injection.SQL: Grade("CWE-89", Severity.HIGH),
    Injection.CODE: Grade("CWE-94", Severity.HIGH),
    Injection.TEMPLATE: Grade("CWE-1336", Severity.HIGH),
    Injection.PATH: Grade("CWE-22", Severity.HIGH),
    Injection.DESERIALIZATION: Grade("CWE-502", Severity.HIGH),
    Injection.REQUEST: Grade("CWE-918", Severity.MEDIUM),
    Injection.PROTOTYPE: Grade("CWE-1321", Severity.MEDIUM),
}


def grade(kind: str, access: str | None) -> Grade:
    if kind in _BY_KIND:
        return _BY_KIND[kind]
    if kind.endswith("-param-overlap"):
        return Grade("CWE-475", Severity.LOW)
    if not is_out_of_bounds(kind):
        return Grade("CWE-758", Severity.LOW)
    if access == "WRITE":
        return Grade(_WRITES.get(kind, "CWE-787"), Severity.HIGH)
    return Grade("CWE-125" if access == "READ" else "CWE-119", Severity.MEDIUM)


def harm(kind: str, access: str | None) -> tuple[int, bool]:
    """Orders the faults of one statement: by severity, and then a write above a read."""
    return -list(Severity).index(grade(kind, access).severity), access == "WRITE"
