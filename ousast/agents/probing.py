"""The tools that run code, `probe` and `add_driver`, and the limits on their use in one session."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated

from ousast.agents.shown import Shown
from ousast.agents.tools import ToolContext
from ousast.cards.cards import Card
from ousast.cards.closing import probe_for_card
from ousast.cards.driver_admission import admission_for
from ousast.errors import UsageError
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest, ProbeService
from ousast.findings.verdict import Verdict, VerdictKind
from ousast.intake import TESTCASE
from ousast.models.ledger import LaunchRecord
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetKind
from ousast.source.c.reader import CFacts
from ousast.source.caps import clip

LAUNCHES_PER_SESSION = 60
GATED_LAUNCHES_PER_SESSION = 25
LARGEST_BATCH = 64

_SCRIPT_LIMITS = Limits(seconds=20, memory_mb=1024, processes=16, disk_mb=64, output_bytes=600)
_SHOWN_GROUPS = 8
_SHOWN_NAMES = 4
_SHOWN_FRAMES = 3
_NAME_WIDTH = 40
_RESULT_WIDTH = 300
_WRAP_UP = "The probe budget is spent. Wrap up: note what you learned, or close the card."


class SessionContext(ToolContext):
    """A session context holds what the tools need while one agent works on one card, and what it has used up."""

    def __init__(self, probes: ProbeService, finder: Finder, card: Card | None) -> None:
        self.probes = probes
        super().__init__(self.probes.target, finder.name)
        self.admission = admission_for(probes)
        self.drivers_tried = 0
        self.board = self.probes.board
        self.finder = finder
        self.card = card
        with closing(CFacts(self.target)) as index:
            self.aim = card.aim if card and (not self.admission or index.functions_meant(card.aim)) else None
        self.sandbox = self.probes.runner.sandbox
        self.shown = Shown()
        self.harness = card.harness if card else None
        self.record = LaunchRecord()
        self.launches_before = 0
        """The probes that this session used in its earlier conversations. They count against the same probe budget."""
        self.found: list[Verdict] = []
        """The confirmed crashes that this session found and that were not known before."""

    def begin(self, record: LaunchRecord) -> None:
        """Begin a new conversation in this session. `record` collects the figures for its row in the ledger."""
        self.launches_before += self.record.probes
        self.record, self.harness, self.opened = record, record.harness, time.monotonic()
        self.shown = Shown()

    def unseen(self, text: str) -> str:
        return self.shown.take(text)


def probe(
    context: SessionContext,
    *,
    text: Annotated[str | None, "One testcase, as UTF-8."] = None,
    script: Annotated[str | None, "Python. Each file that it writes is a testcase, up to 64."] = None,
    harness: Annotated[str | None, "Default: the card's."] = None,
    want: Annotated[str | None, "A function or FILE:LINE to report reaching. Default: the card's."] = None,
) -> str:
    """Run testcases under sanitizers. Give text or script."""
    started, record, probes = time.monotonic(), context.record, context.probes
    if (text is None) == (not script):
        raise UsageError("Give either `text` or `script`.")
    testcases = generate(script, context.sandbox) if script else {"text": (text or "").encode()}
    known = probes.crashes.finding_ids()
    gated = probes.runner.settings.kind is not TargetKind.NATIVE
    allowance = (GATED_LAUNCHES_PER_SESSION if gated else LAUNCHES_PER_SESSION) - context.launches_before
    may_launch = record.probes < allowance
    request = ProbeRequest(context.finder, harness or context.harness, want or context.aim, True, may_launch)
    verdicts = probe_for_card(probes, list(testcases.values()), request, context.card)
    record.testcases += len(testcases)
    if fresh := [one for one in verdicts if not one.repeat and one.verdict is not VerdictKind.BUDGET]:
        if not (gated and all(one.verdict is VerdictKind.MISSED for one in fresh)):
            record.probes += 1
        if any(one.kind and one.verdict is not VerdictKind.TIMEOUT for one in fresh):
            record.probe_diagnostics += 1
        record.probe_seconds += time.monotonic() - started
        if record.first_probe_seconds is None:
            record.first_probe_seconds = started - context.opened
    context.found += [one for one in verdicts if one.verdict is VerdictKind.CRASH and one.signature not in known]
    record.findings = list(dict.fromkeys(str(one.signature) for one in context.found))
    lines = _summary(list(testcases), verdicts)
    gains = [(name, one.new_edges) for name, one in zip(testcases, verdicts, strict=True) if one.new_edges]
    if gains:
        lines.append("New edges: " + _listed([f"{edges} by {clip(name, _NAME_WIDTH)}" for name, edges in gains]))
    return "\n".join([*lines, _WRAP_UP] if record.probes >= allowance else lines)


def generate(script: str, sandbox: Sandbox) -> dict[str, bytes]:
    """Run a model's Python script in the sandbox, and return the files that it wrote, by name."""
    python = os.path.realpath(sys.executable)
    job = Job(
        ["sh", "-c", 'mkdir work && cd work && exec "$0" -I -S -B ../script.py', python],
        files={"script.py": script.encode()},
        programs=[python],
        limits=_SCRIPT_LIMITS,
    )
    with sandbox.run(job) as result:
        names = result.names("work")
        if not result.ok:
            raise UsageError(f"The script failed:\n{result.complaint}")
        if not 0 < len(names) <= LARGEST_BATCH:
            printed = f" It printed:\n{result.complaint}" if result.output else ""
            raise UsageError(f"The script must write 1 to {LARGEST_BATCH} files, not {len(names)}.{printed}")
        testcases = {name: result.read(f"work/{name}", TESTCASE.size + 1) or b"" for name in names}
    if sum(map(len, testcases.values())) > TESTCASE.size:
        raise UsageError(f"The testcases must not exceed {TESTCASE.megabytes} MB together.")
    return testcases


def _summary(names: Sequence[str], verdicts: Sequence[Verdict]) -> list[str]:
    """Describe the results, with the gravest first. Testcases with the same result share a line."""
    order = list(VerdictKind)
    groups: dict[str, list[str]] = {}
    for name, verdict in sorted(zip(names, verdicts, strict=True), key=lambda pair: order.index(pair[1].verdict)):
        # The model reads this only if the crash was known, because a new crash ends its session.
        filed = " (already filed; look for another bug)" if verdict.verdict is VerdictKind.CRASH else ""
        result = clip(verdict.describe(_SHOWN_FRAMES), _RESULT_WIDTH) + filed
        groups.setdefault(result, []).append(clip(name, _NAME_WIDTH))
    lines = [f"{_listed(members)}: {result}" for result, members in groups.items()]
    if others := lines[_SHOWN_GROUPS:]:
        return [*lines[:_SHOWN_GROUPS], f"{len(others)} other results."]
    return lines


def _listed(names: Sequence[str]) -> str:
    others = names[_SHOWN_NAMES:]
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {len(others)} more" if others else "")


DRIVERS_PER_SESSION = 8


def add_driver(context: SessionContext, source: Annotated[str, "C or C++, with public headers only."]) -> str:
    """Add a libFuzzer driver. It is kept and fuzzed if it reaches new code."""
    if not context.admission:
        raise UsageError("Only C and C++ take drivers. Here a testcase is a program of its own.")
    if context.drivers_tried == DRIVERS_PER_SESSION:
        raise UsageError(f"A session may try {DRIVERS_PER_SESSION} drivers. Wrap up.")
    context.drivers_tried += 1
    harness, said = context.admission.add(source.encode())
    context.harness = harness.name
    return said
