"""Reads the files that users give to ousast, within limits of size and nesting, and explains each refusal."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Any, NamedTuple

from ousast.errors import UsageError


class Limit(NamedTuple):
    megabytes: int
    advice: str

    @property
    def size(self) -> int:
        return self.megabytes << 20

    def refusal(self, what: object) -> UsageError:
        return UsageError(f"{what} is over {self.megabytes} MB. {self.advice}")


SETTINGS = Limit(4, "Is it the file that you meant?")
SARIF = Limit(64, "Run fewer rules, or split it.")
LABELS = Limit(16, "Split it, and add the parts.")
METER = Limit(8, "Give a file that `ousast tokens meter --export` wrote.")
PATCH = Limit(8, "Leave generated files out of it.")
TESTCASE = Limit(16, "Cut it down to the part that matters.")
COUNTED_TEXT = Limit(8, "Split it, and count the parts.")
TRANSCRIPT_LINE = Limit(64, "A transcript has one JSON record on each line.")
DEEPEST = 100
TOO_DEEP = f"is nested over {DEEPEST} levels deep"

_SECONDS_FOR_A_WRITER = 2


class Malformed(ValueError):
    """A document cannot be parsed. The message, such as "is empty", is meant to follow the document's name."""


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """Open a file for reading. A pipe, as from a shell's `<(...)`, is accepted if something writes to it."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode) and not file.peek(1):
                from select import select  # Few commands are given a pipe.

                if not select([file], [], [], _SECONDS_FOR_A_WRITER)[0]:
                    raise UsageError(f"{path} is a pipe that nothing writes to.")
            yield file
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def read_bytes(path: Path, limit: Limit) -> bytes:
    with opened(path) as file:
        content = file.read(limit.size + 1)
    if len(content) > limit.size:
        raise limit.refusal(path)
    return content


def read_lines(path: Path, limit: Limit) -> Iterator[str]:
    """Yield the lines of a file of any size. `limit` applies to each line."""
    with opened(path) as file, TextIOWrapper(file, "utf-8-sig", "replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(limit.size + 1), ""), 1):
            if len(line) > limit.size:
                raise limit.refusal(f"{path}, line {number},")
            yield line


def as_text(content: bytes, path: Path, encoding: str = "utf-8-sig") -> str:
    """Decode a file's content, and turn every kind of line end into a line feed."""
    try:
        return re.sub(r"\r\n?", "\n", content.decode(encoding))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def parse_json(content: bytes | str) -> Any:
    """Parse a JSON document, or raise Malformed with the reason."""
    import json  # Most commands read settings only.

    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise Malformed("is empty") from error
        place = f"line {error.lineno}, column {error.colno}" if "\n" in error.doc else f"column {error.colno}"
        raise Malformed(f"is not JSON ({error.msg.removesuffix(' at')} at {place})") from error
    except UnicodeDecodeError as error:
        raise Malformed(f"is not UTF-8 (at byte {error.start:,})") from error
    except ValueError as error:
        raise Malformed("holds a number of thousands of digits") from error
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    if is_too_deep(document):
        raise Malformed(TOO_DEEP)
    return document


def is_too_deep(document: object) -> bool:
    level: list[Any] = [[document]]
    for _ in range(DEEPEST + 1):
        parts = (part for whole in level for part in (whole.values() if type(whole) is dict else whole))
        if not (level := [part for part in parts if type(part) in (dict, list)]):
            return False
    return True
