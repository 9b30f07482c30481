"""Defines a harness, which is one way into the target.

Commands that only list results use these types too, so this module imports none of the code that runs a target.
"""

from enum import StrEnum
from typing import Protocol

NATIVE = "native"
"""The name of the runner for C and C++."""
COMMAND = "custom"
"""The name of the runner that starts a command of the user's own."""


class Origin(StrEnum):
    """Who wrote a harness."""

    PROGRAM = "program"
    """The harness is one of the audited tree's own programs."""
    TREE = "tree"
    """The harness is a libFuzzer driver that came with the audited tree."""
    RULE = "rule"
    """ousast generated the harness by fixed rules from the library's headers."""
    MODEL = "model"
    """An agent or the user added the harness."""
    RUNNER = "runner"
    """The harness is the testcase launcher that is built into a language's runner. It is named after that runner."""


class Delivery(StrEnum):
    """How an input reaches the target."""

    CALL = "call"
    """A driver passes the input to a function."""
    FILE = "file"
    """A program reads the input from a file or from standard input."""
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
        """The path of the harness's source file, such as `tree/main.c`, or an empty string if it has none.

        The path is relative to the folder that holds the runner's copy of the audited tree.
        """

    @property
    def caveat(self) -> str | None:
        """The reason why no crash through this harness counts as a bug, or None if its crashes do count."""


def runner_name(origin: str, harness: str) -> str:
    """Return the name of the runner that owns a harness, given the harness's stored origin and name."""
    return harness if origin == Origin.RUNNER else NATIVE
