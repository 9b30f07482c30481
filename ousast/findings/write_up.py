"""The report in a bundle, and the ways of quoting a target that the other reports share with it."""

import re
from pathlib import Path

from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.findings.grading import grade
from ousast.runners.crash import TREE
from ousast.runners.rate import CONFIRMING_RUNS, Rate
from ousast.runners.runner import COMMAND, NATIVE, Origin, Trial
from ousast.source import access, redaction
from ousast.source.caps import clip, harmless

_LINE_WIDTH = 200
_CONTEXT_LINES = 6
_SHOWN_INPUT_BYTES = 200
_SHOWN_LINES = 60
_SHOWN_FRAMES = 12
EXIT_STATUSES = "It exits with 1 while the bug is there, and with 0 once it is fixed."
UNVERIFIED = "Only an added driver shows it, and that driver may misuse the API or expect too much of it."


def write_up(entry: FiledCrash, trial: Trial, tree: Path) -> str:
    assert trial.crash
    root = tree.parent if trial.crash.site and trial.crash.site.in_driver else tree
    cwe, severity = grade(entry.kind, entry.access)
    word = "Reproduced" if entry.status is FindingStatus.UNVERIFIED else "Confirmed"
    standing = f"{word} in {entry.rate or Rate(CONFIRMING_RUNS, CONFIRMING_RUNS)} runs. Severity {severity}, {cwe}."
    harness, way = trial.harness, f"the {trial.harness.name} runner"
    if harness.file:
        way = (
            f"the {'program' if harness.origin is Origin.PROGRAM else 'driver'} {code(harness.file.removeprefix(TREE))}"
        )
    stack = [f"{frame.function}  {frame.file}:{frame.line}" for frame in trial.crash.frames[:_SHOWN_FRAMES]]
    sections = [
        f"# {' '.join(filter(None, (entry.kind, entry.access)))} in {code(entry.function or entry.harness)}",
        f"Rejected: {entry.reason}." if entry.reason else standing,
        f"Found by {entry.found_by}, through {way}.",
        code(trial.detail) if trial.detail else "",
        f"**Unverified.** {UNVERIFIED}" if entry.status is FindingStatus.UNVERIFIED else "",
        f"A model's check of the driver: {entry.review}. {code(entry.review_why)}" if entry.review_why else "",
        "It shows with assertions off (`-DNDEBUG`)." if trial.assertions_off else "",
        *(["## Where", block(_where(root, entry.file, entry.line))] if entry.file and entry.line else []),
        *(["## Stack", block("\n".join(map(harmless, stack)))] if stack else []),
        f"## Input ({len(trial.data)} bytes)",
        block(shown_input(entry, trial.data)),
        "## Reproduce",
        block("./reproduce.sh SOURCE_DIR"),
        EXIT_STATUSES,
        "The fault shows in only some runs, so the script tries many times." if entry.rate else "",
        "`sanitizer.txt` has the full report.",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def shown_input(entry: FiledCrash, data: bytes) -> str:
    if entry.runner not in (NATIVE, COMMAND):
        return first_lines(data.decode(errors="replace"))
    return repr(data[:_SHOWN_INPUT_BYTES]) + (" ..." if data[_SHOWN_INPUT_BYTES:] else "")


def first_lines(text: str) -> str:
    lines = text.splitlines()
    shown = [clip(line, _LINE_WIDTH) for line in lines[:_SHOWN_LINES]]
    return "\n".join([*shown, *["..."] * (len(lines) > _SHOWN_LINES)])


def surroundings(lines: list[str], line: int) -> list[str]:
    """Numbered, with `>` in front of that line. Reports are passed on, so secrets in the code are masked."""
    first = max(1, line - _CONTEXT_LINES)
    return [
        f"{'>' if number == line else ' '} {number:5}  {clip(redaction.masked_code(text.rstrip()), _LINE_WIDTH)}"
        for number, text in enumerate(lines[first - 1 : line + _CONTEXT_LINES], first)
    ]


def _where(tree: Path, file: str, line: int) -> str:
    return "\n".join([harmless(f"{file}:{line}"), *surroundings(access.own_lines(tree, file), line)])


def _fence(text: str, shortest: int) -> str:
    """Longer than any run of backticks in the text, which therefore stays text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = harmless(" ".join(text.split()))
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def block(text: str) -> str:
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}"
