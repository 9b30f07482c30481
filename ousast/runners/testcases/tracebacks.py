"""Defines a parsed traceback, and the rules by which a language's failures are judged to be bugs or not."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ousast.runners.crash import Frame
from ousast.weaknesses import Fault, RejectReason

NEVER = "(?!)"
"""A pattern that matches nothing."""
RACE = "DATA RACE"
_LONGEST_LINE = 1000


class FailureRules(NamedTuple):
    """One language's regular expressions for telling bugs from failures that are intended or the testcase's fault."""

    faults: Mapping[str, Fault] = {}
    """Maps a pattern for an error message to the kind of bug that it shows. Such errors can become findings."""
    limits: Mapping[str, RejectReason] = {}
    """Maps a pattern for an error about a resource limit, such as running out of memory, to the reason to reject it."""
    deliberate: str = NEVER
    """A pattern for a source statement that fails on purpose, such as a `raise` or an `assert`."""
    documented: str = NEVER
    """A pattern for a function's documentation that admits this failure. `{name}` is the exception's name."""
    null: str = NEVER
    """A pattern for testcase code that passes null, or an object that was not made by its constructor."""
    wrong_type: str = NEVER
    """A pattern for an error message that suggests that the testcase passed an argument of the wrong type."""
    rigging: str = NEVER
    """A pattern for testcase code that could fake a crash, by learning line numbers or reaching the target's internals.
    """
    runtime_paths: str = NEVER
    dependency_paths: str = NEVER
    test_paths: str = NEVER
    """A pattern for the paths of the tree's own test files. Their stack frames are treated as the testcase's."""
    partial_paths: str = NEVER
    """A pattern for the files whose stack frames give only the end of their path, as Java's do."""
    missing_at_run: str = NEVER
    """A pattern for what a run prints if a dependency is missing. It must also work with `grep -E`, in reproduce.sh."""
    missing_at_build: str = NEVER
    """A pattern for what a build prints if a dependency is missing."""


class Traceback(NamedTuple):
    rules: FailureRules
    """The rules for judging failures in the language whose program printed this traceback."""
    message: str
    """The error message as one line. It starts with the exception's name, if there is one."""
    stack: list[Frame]
    """The frames, innermost first, with their paths as they were printed."""
    is_panic: bool = False
    rival: Sequence[Frame] = ()
    """For a data race, the stack of the other thread's conflicting access."""
    spawners: Sequence[Frame] = ()
    """For a data race, the statements that started the two threads."""

    @property
    def name(self) -> str:
        return "panic" if self.is_panic else re.split(r"[:\s]", self.message)[0][:60]


def readable(output: str) -> str:
    """Return a program's output with its long lines cut short. The traceback patterns could take minutes on them."""
    return "\n".join(line[:_LONGEST_LINE] for line in output.splitlines()) + "\n"


def sanitizer_stack(output: str) -> list[Frame]:
    """Return the first stack trace in a sanitizer's report that already shows function names and lines."""
    first = output.partition("Sanitizer:")[2].partition("\n\n")[0]
    places = re.findall(r"(?m)^ +#\d+ 0x\w+ in ([^\s(]+).* (\S+?):(\d{1,9})(?::\d+)?$", first)
    return [Frame(function, path, int(line), 0) for function, path, line in places]


def mentioned_places(output: str) -> list[Frame]:
    """Return each FILE:LINE in the output as a frame, in order.

    This is the fallback when no traceback can be parsed.
    """
    found = re.findall(r"(?<![\w./-])([\w./-]+\.\w+)(?::|\(| on line )(\d{1,9})(?::in [`']([^'\n]+)')?", output)
    return [Frame(function or "?", path, int(line), 0) for path, line, function in found]
