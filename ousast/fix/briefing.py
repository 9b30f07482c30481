"""What the models are told of the finding, and of the fixes that failed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ousast.errors import UsageError
from ousast.findings.crashes import FiledCrash
from ousast.fix.attempts import Attempt
from ousast.fix.checks import quoted
from ousast.fix.finding import Finding
from ousast.source import reading
from ousast.workspace import Target

_LINES_AROUND = 30
_SHOWN_FRAMES = 8
_SHOWN_FAILURES = 4
_LONGEST_TEXT = 1500


def on_finding(target: Target, finding: Finding) -> str:
    return "\n\n".join(_facts(target, finding))


def on_failures(refuted: Sequence[Attempt]) -> list[str]:
    return [
        f"This earlier fix failed:\n{attempt.diff[:_LONGEST_TEXT]}\nWhy: {attempt.why[:_LONGEST_TEXT]}"
        for attempt in refuted[-_SHOWN_FAILURES:]
    ]


def _facts(target: Target, finding: Finding) -> Iterator[str]:
    item = finding.item
    yield f"The finding: {item.title}"
    if isinstance(item, FiledCrash) and finding.reproducer is not None:
        yield f"Stack: {' < '.join(item.frames[:_SHOWN_FRAMES])}"
        yield f"Reproducer, for {item.harness}: {quoted(finding.reproducer, _LONGEST_TEXT)}"
    elif not isinstance(item, FiledCrash):
        yield f"It was never reproduced. The evidence: {item.evidence} {item.why}"
    if item.file and item.line:
        with suppress(UsageError):  # The file may be one that the build generates.
            yield reading.read(target, f"{item.file}:{max(1, item.line - _LINES_AROUND)}-{item.line + _LINES_AROUND}")
