"""Turns a language's oracle into a command and its files. It needs only that language's standard library."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

WITNESS = "witness.json"
"""An oracle that finds this file watches the line that it names, and signs its report with the token in it."""

_FOLDER = "ousast_launcher"


class Launcher(NamedTuple):
    command: list[str]
    files: dict[str, bytes]


class Oracle(NamedTuple):
    source: Path
    """The folder of its code."""
    suffix: str
    start: str
    """The interpreter's arguments that start {program} in {folder}."""

    def launcher(self, interpreter: str, program: Literal["launch", "search"], *arguments: str) -> Launcher:
        """Return a command whose paths are relative to the job's folder.

        `launch TREE TESTCASE REPORT [WANT]` runs one testcase, and exits with 1 if it proves an injection.
        `search TREE ENTRY_POINTS LOG` tries the markers on many entry points, and logs the promising testcases.
        """
        start = self.start.format(folder=_FOLDER, program=program).split()
        return Launcher([interpreter, *start, *arguments], dict(_files(self)))


@cache
def _files(oracle: Oracle) -> dict[str, bytes]:
    paths = [*sorted(oracle.source.glob(f"*{oracle.suffix}")), Path(__file__).with_name("rules.json")]
    return {f"{_FOLDER}/{path.name}": path.read_bytes() for path in paths}
