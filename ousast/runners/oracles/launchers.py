"""The launchers as a command and its files. They need only their language's standard library."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

Language = Literal["python", "node"]

WITNESS = "witness.json"
"""A launcher that finds this file watches the line that it names, and signs its report with the token in it."""

_FOLDER = "ousast_launcher"
_HERE = Path(__file__).parent
_SUFFIXES = {"python": ".py", "node": ".cjs"}


class Launcher(NamedTuple):
    command: list[str]
    files: dict[str, bytes]


def launch(language: Language, interpreter: str, tree: str, testcase: str, report: str, want: str | None) -> Launcher:
    """Paths are relative to the job's folder. The command exits with 1 on a hit that has no reason against it."""
    return _launcher(language, interpreter, "launch", [tree, testcase, report, *filter(None, [want])])


def scout(language: Language, interpreter: str, tree: str, objectives: str, log: str) -> Launcher:
    """Tries the markers on many entry points in one process, and logs the testcases that are worth a launch."""
    return _launcher(language, interpreter, "scout", [tree, objectives, log])


def _launcher(language: Language, interpreter: str, program: str, arguments: list[str]) -> Launcher:
    start = ["-B", "-m", f"{_FOLDER}.{program}"] if language == "python" else [f"{_FOLDER}/{program}.cjs"]
    return Launcher([interpreter, *start, *arguments], dict(_files(language)))


@cache
def _files(language: Language) -> dict[str, bytes]:
    paths = [*sorted((_HERE / language).glob(f"*{_SUFFIXES[language]}")), *sorted(_HERE.glob("*.json"))]
    return {f"{_FOLDER}/{path.name}": path.read_bytes() for path in paths}
