"""What a program printed when it died, and the rules by which each language's failures are judged."""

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
    """A failure is worth a finding if no one writes it on purpose. Each text here is a regular expression."""

    faults: Mapping[str, Fault] = {}
    """The failures that are findings, by their message."""
    limits: Mapping[str, RejectReason] = {}
    """The failures that come of passing a limit, by their message."""
    deliberate: str = NEVER
    """It matches a statement that fails because it is meant to."""
    documented: str = NEVER
    """It matches a function's comment if the failure is part of its contract. {name} is the exception's name."""
    null: str = NEVER
    """It matches a testcase that passes null, or a value that no constructor made."""
    wrong_type: str = NEVER
    """It matches a message that an argument of the wrong type would explain."""
    rigging: str = NEVER
    """It matches what lets a testcase find out where a line lies, or get at what the target keeps private."""
    runtime_paths: str = NEVER
    dependency_paths: str = NEVER
    test_paths: str = NEVER
    """It matches the tree's files that play the part of a testcase."""
    partial_paths: str = NEVER
    """It matches the files for which a frame gives only the end of the path."""
    missing_at_run: str = NEVER
    """It matches what a run prints if a dependency is missing. A bundle gives it to `grep -E`."""
    missing_at_build: str = NEVER
    """It matches what a build prints if a dependency is missing."""


class Traceback(NamedTuple):
    rules: FailureRules
    """The rules of the language that printed it."""
    message: str
    """One line, which starts with the exception's name where there is one."""
    stack: list[Frame]
    """The frames, innermost first, with their paths as they were printed."""
    is_panic: bool = False
    rival: Sequence[Frame] = ()
    """In a race, the stack of the other access."""
    spawners: Sequence[Frame] = ()
    """In a race, the statements that started the two threads."""

    @property
    def name(self) -> str:
        return "panic" if self.is_panic else re.split(r"[:\s]", self.message)[0][:60]


def readable(output: str) -> str:
    """Return the output with its long lines cut, since a reader's patterns could take minutes on them."""
    return "\n".join(line[:_LONGEST_LINE] for line in output.splitlines()) + "\n"


def sanitizer_stack(output: str) -> list[Frame]:
    """Return the first stack of a report that the sanitizer has symbolized itself."""
    first = output.partition("Sanitizer:")[2].partition("\n\n")[0]
    places = re.findall(r"(?m)^ +#\d+ 0x\w+ in ([^\s(]+).* (\S+?):(\d{1,9})(?::\d+)?$", first)
    return [Frame(function, path, int(line), 0) for function, path, line in places]


def mentioned_places(output: str) -> list[Frame]:
    """Return each FILE:LINE in the order printed. It serves a language that has no reader of tracebacks."""
    found = re.findall(r"(?<![\w./-])([\w./-]+\.\w+)(?::|\(| on line )(\d{1,9})(?::in [`']([^'\n]+)')?", output)
    return [Frame(function or "?", path, int(line), 0) for path, line, function in found]
