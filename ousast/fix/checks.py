"""The gates, and what each can say of a patch."""

from enum import StrEnum
from typing import NamedTuple


class Gate(StrEnum):
    """In order of cost."""

    APPLIES = "applies"
    COMPILES = "compiles"
    REPRODUCER = "reproducer"
    BEHAVIOUR = "behaviour"
    TESTS = "tests"
    VARIANTS = "variants"
    ADVERSARY = "adversary"
    JUDGE = "judge"


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Check(NamedTuple):
    gate: Gate
    outcome: CheckResult
    detail: str

    def __str__(self) -> str:
        return f"{self.outcome:<8} {self.gate:<11} {self.detail}"


class Refuted(Exception):
    """The patch fails the gate that is being run."""


class Unchecked(Exception):
    """The gate cannot be run, which says nothing about the patch."""


def quoted(data: bytes, most: int = 120) -> str:
    return repr(data[:most])[1:] + f" (the first {most} of {len(data):,} bytes)" * (len(data) > most)
