"""Runs ripgrep, and streams its matching lines. Closing the stream early ends the search."""

import os
from collections.abc import Generator
from typing import NamedTuple

from ousast.errors import CannotRun, UsageError
from ousast.source.caps import LARGEST_FILE, SEARCH, clip

_SIGKILL = 9
_OPTIONS = [
    *("--no-config", "--no-ignore", "--hidden", "--no-messages", "--sort=path", "--color=never"),
    *("--null", "--with-filename", "--no-heading", "--line-number", "--column"),
    f"--max-filesize={LARGEST_FILE}",
    "--glob=!.{git,hg,svn}",
    "--glob=!*\n*",  # A file name with a line break could be mistaken for the start of another hit.
]


class BadPattern(UsageError):
    """ripgrep cannot compile the regular expression."""


class SearchHit(NamedTuple):
    path: str
    line: int
    column: int
    text: bytes


def hits(pattern: str, path: str, *, fixed: bool) -> Generator[SearchHit, None, None]:
    """Yield the matching lines under the absolute `path`, ordered by path and line. Links are not followed."""
    return _hits(["--crlf", *(["--fixed-strings"] if fixed else []), "--regexp", pattern], path)


def files_with_bare_cr(path: str) -> Generator[SearchHit, None, None]:
    """Yield one hit for each file that has a CR without an LF. ripgrep does not treat such a CR as a line end."""
    return _hits(["--max-count=1", "--regexp", r"(?-u)\r."], path)


def _hits(options: list[str], path: str) -> Generator[SearchHit, None, None]:
    arguments = ["rg", *_OPTIONS, *options, "--", path]
    reader, writer = os.pipe()
    complaint = b""
    with open(reader, "rb") as output:
        process = _spawn(arguments, writer)
        try:
            for record in output:
                file, separator, rest = record.partition(b"\0")
                if separator and rest[:1].isdigit():
                    line, column, text = rest.split(b":", 2)
                    yield SearchHit(os.fsdecode(file), int(line), int(column), text.rstrip())
                # A line that starts with the path is only a notice about a binary file.
                elif not record.startswith(os.fsencode(path)):
                    complaint += record
        except BaseException:
            os.kill(process, _SIGKILL)
            raise
        finally:
            os.waitpid(process, 0)
    if complaint:
        reason = " ".join(os.fsdecode(complaint).rpartition("error: ")[2].split("\n\n")[0].split())
        raise BadPattern(f"The pattern is not a valid regular expression: {clip(reason, SEARCH.width)}")


def _spawn(arguments: list[str], output: int) -> int:
    """Start ripgrep and return its process id. This avoids `subprocess`, whose import is slower than most searches."""
    streams = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    try:
        return os.posix_spawnp(arguments[0], arguments, {}, file_actions=streams)
    except FileNotFoundError as error:
        raise CannotRun("ripgrep is not installed. `ousast doctor` says how to get it.") from error
    finally:
        os.close(output)
