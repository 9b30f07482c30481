"""Writes a bundle's report.md, and has the functions with which every report quotes the target safely."""

import re
from pathlib import Path

from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.runners.crash import TREE
from ousast.runners.harness import COMMAND, NATIVE, Origin
from ousast.runners.rate import CONFIRMING_RUNS, Rate
from ousast.runners.runner import Trial
from ousast.source import access
from ousast.source.caps import clip
from ousast.source.privacy import secrets
from ousast.text import harmless

_LINE_WIDTH = 200
_CONTEXT_LINES = 6
_SHOWN_INPUT_BYTES = 200
_SHOWN_LINES = 60
SHOWN_FRAMES = 12
EXIT_STATUSES = "It exits with 1 while the bug is there, and with 0 once it is fixed."
UNVERIFIED = "Only an added driver shows it, and that driver may misuse the API or expect too much of it."


def write_up(filed: FiledCrash, trial: Trial, tree: Path) -> str:
    assert trial.crash
    root = tree.parent if trial.crash.site and trial.crash.site.in_driver else tree
    word = "Reproduced" if filed.status is FindingStatus.UNVERIFIED else "Confirmed"
    rate = filed.rate or Rate(CONFIRMING_RUNS, CONFIRMING_RUNS)
    grades = f"{word} in {rate} runs. Severity {filed.severity}, {filed.cwe}."
    harness, way = trial.harness, f"the {trial.harness.name} runner"
    if harness.file:
        noun = "program" if harness.origin is Origin.PROGRAM else "driver"
        way = f"the {noun} {code(harness.file.removeprefix(TREE))}"
    stack = [f"{frame.function}  {frame.file}:{frame.line}" for frame in trial.crash.frames[:SHOWN_FRAMES]]
    sections = [
        f"# {' '.join(filter(None, (filed.kind, filed.access)))} in {code(filed.function or filed.harness)}",
        f"Rejected: {filed.reason}." if filed.reason else grades,
        f"Found by {filed.found_by}, through {way}.",
        code(trial.detail) if trial.detail else "",
        f"**Unverified.** {UNVERIFIED}" if filed.status is FindingStatus.UNVERIFIED else "",
        f"A model's check of the driver: {filed.review}. {code(filed.review_why)}" if filed.review_why else "",
        "It shows with assertions off (`-DNDEBUG`)." if trial.assertions_off else "",
        *(["## Where", block(_where(root, filed.file, filed.line))] if filed.file and filed.line else []),
        *(["## Stack", block("\n".join(map(harmless, stack)))] if stack else []),
        f"## Input ({len(trial.data)} bytes)",
        block(shown_input(filed, trial.data)),
        "## Reproduce",
        block("./reproduce.sh SOURCE_DIR"),
        EXIT_STATUSES,
        "The fault shows in only some runs, so the script tries many times." if filed.rate else "",
        "`sanitizer.txt` has the full report.",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def shown_input(filed: FiledCrash, data: bytes) -> str:
    if filed.runner not in (NATIVE, COMMAND):
        return first_lines(data.decode(errors="replace"))
    return repr(data[:_SHOWN_INPUT_BYTES]) + (" ..." if data[_SHOWN_INPUT_BYTES:] else "")


def first_lines(text: str) -> str:
    lines = text.splitlines()
    shown = [clip(line, _LINE_WIDTH) for line in lines[:_SHOWN_LINES]]
    return "\n".join([*shown, "..."] if len(lines) > _SHOWN_LINES else shown)


def surroundings(lines: list[str], line: int) -> list[str]:
    """Return the numbered lines around `line`, which gets a `>`. Secrets are masked, as reports are passed on."""
    first = max(1, line - _CONTEXT_LINES)
    return [
        f"{'>' if number == line else ' '} {number:5}  {clip(secrets.masked_code(text.rstrip()), _LINE_WIDTH)}"
        for number, text in enumerate(lines[first - 1 : line + _CONTEXT_LINES], first)
    ]


def _where(tree: Path, file: str, line: int) -> str:
    return "\n".join([harmless(f"{file}:{line}"), *surroundings(access.own_lines(tree, file), line)])


def _fence(text: str, shortest: int) -> str:
    """Return more backticks than the text has in a row, so that the text cannot close its own fence."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = harmless(" ".join(text.split()))
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def block(text: str) -> str:
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}"
