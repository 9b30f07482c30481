"""A harness is one way into the target. Listings need these names too, so this imports nothing that runs code."""

from enum import StrEnum
from typing import Protocol

NATIVE = "native"
"""The name of the runner for C and C++."""
COMMAND = "custom"
"""The name of the runner that starts a command of the user's own."""


class Origin(StrEnum):
    """Who wrote a harness."""

    PROGRAM = "program"
    """It is one of the tree's programs."""
    TREE = "tree"
    """It is one of the tree's libFuzzer drivers."""
    RULE = "rule"
    """ousast generated it from the library's headers."""
    MODEL = "model"
    """An agent or the user added it."""
    RUNNER = "runner"
    """It is part of a language's runner, and has that runner's name."""


class Delivery(StrEnum):
    """How an input reaches the target."""

    CALL = "call"
    """A driver passes it to a function."""
    FILE = "file"
    """A program reads it from a file or from standard input."""
    SCRIPT = "script"
    """The input is itself a small program that uses the target."""


class Harness(Protocol):
    """A harness is one way into the target."""

    @property
    def name(self) -> str: ...

    @property
    def entry(self) -> str:
        """The function that receives the input."""

    @property
    def origin(self) -> Origin: ...

    @property
    def delivery(self) -> Delivery: ...

    @property
    def file(self) -> str:
        """The harness's source file, relative to the folder that holds the runner's tree. It may have none."""

    @property
    def caveat(self) -> str | None:
        """Why a crash through this harness is not a bug, if that is so."""


def runner_name(origin: str, harness: str) -> str:
    """Return the name of the runner that a stored harness belongs to."""
    return harness if origin == Origin.RUNNER else NATIVE
