"""The investigation as the peer's prompt has its agent do it, with as few extra turns as its rules allow."""

import re
from collections.abc import Callable

from benchmarks.investigation import steps
from ousast.errors import CannotRun

SLUG = "parcel"
CARD_PART = "# COLD START"
"""What comes before this in a session's prompt is the same for every card."""

_FILE = f"targets/{SLUG}/{steps.FILE}"
_SCRATCH = f"output/{SLUG}/codex/results/scratch-1"
_REPORT = """\
# Out-of-range write in {function}

Boundary: label file
Caller controls: bytes
Trusted caller actions: normal public call
Caller contract: obeyed
Trigger source: bytes
Strategy: {strategy}

## Summary
A customs record with more than eight items is written past the end of a heap array.

## Root Cause
The count is checked against the record's length, but not against MAX_ITEMS.

## Data Flow
- write: {function} ({file}:{line}) — stores one weight for each item.

## Impact
Whoever supplies a label can overwrite the heap.

## Fix Direction
Refuse a count above MAX_ITEMS.
"""


def investigate(prompt: str, shell: Callable[[str], str]) -> None:
    """Each call of `shell` is one turn."""
    card, strategy = _find(r"--card-id (WORK-\w+)", prompt), _find(r"--strategy (S\d)", prompt)
    resume, playbook = _find(r"`(bin/state resume --agent 1 --mode[^`]+)`", prompt), _find(r"playbook: `(.+?)`", prompt)
    shell(f"{resume} && cat {playbook}")
    for function in steps.READS:
        shell("bin/peek {}:{}-{}".format(_FILE, *_lines(function)))
    shell(f"bin/rg-safe -n {steps.PATTERN} {_FILE}")
    line, _ = _lines(steps.BUGGY_FUNCTION)
    added = shell(
        f"bin/state add-hyp --agent 1 --card-id {card} --hypothesis 'count exceeds array' --input-shape '40 items'"
        f" --file {steps.FILE}:{steps.BUGGY_FUNCTION}:{line} --guard-gap 'no limit' --diagnostic bounds"
        f" --strategy {strategy} && bin/find-seed {steps.FILE}:{steps.BUGGY_FUNCTION}"
    )
    hypothesis = _find(r"(H-\w+)", added)
    probe = f"bin/probe --hypothesis-id {hypothesis} {_SCRATCH}/{steps.TESTCASE}"
    for script in (*steps.MISSES, steps.CRASH):
        said = shell(f"(cd {_SCRATCH} && python3 -) <<'END' && {probe}\n{script}\nEND")
        _find("(verdict=CRASH)" if script == steps.CRASH else "(verdict=CLEAN)", said)
    bundle = _find(r"CRASH FILED: (\S+)", shell(probe.replace("bin/probe", "bin/probe --confirm")))
    report = _REPORT.format(function=steps.BUGGY_FUNCTION, file=steps.FILE, line=line, strategy=strategy)
    shell(
        f"cat > {bundle}/report.md <<'END'\n{report}END\n"
        f"bin/state update-hyp --id {hypothesis} --status {_find('(CRASH-[0-9-]+)', bundle)}"
        f" && bin/state update-card --card-id {card} --status crash"
    )


def triage_answer(prompt: str) -> dict[str, object]:
    """The shortest answer that settles the question, so that it is not asked again."""
    if '"vote"' in prompt:
        line, _ = _lines(steps.BUGGY_FUNCTION)
        anchor = {"path": steps.FILE, "line": line, "symbol": steps.BUGGY_FUNCTION, "kind": "source"}
        return {
            "vote": "Promote",
            "rationale": "The count comes from the file.",
            "trigger_path": "parcel_parse",
            "trigger_controls_fit": "within",
            "vulnerable_boundary_surface": "file-format",
            "reproducer_carrier": "cli",
            "anchors": [anchor | {"excerpt": _source()[line - 1]}],
        }
    if '"rows"' in prompt:
        return {"rows": []}
    fields = {
        "surface": "file-format",
        "reproducer_carrier": "cli",
        "primitive": "heap_write",
        "class": "bounds",
        "caller_contract": "obeyed",
        "caller_controls": "bytes",
        "trigger_source": "bytes",
        "parameter_control": "direct",
        "trusted_caller_actions": "normal public call",
        "boundary": "label file",
        "advisory": "no",
    }
    if '"items"' in prompt:
        return {"items": [{"id": _find(r"(CRASH-\d[\d-]*)", prompt), **fields}]}
    return dict(fields)


def _source() -> list[str]:
    return (steps.SOURCE / steps.FILE).read_text().splitlines()


def _lines(function: str) -> tuple[int, int]:
    """The peer's agent is taken to know these without looking."""
    source = _source()
    first = next(number for number, line in enumerate(source, 1) if re.match(rf"\w.*\b{function}\(", line))
    return first, source.index("}", first) + 1


def _find(pattern: str, text: str) -> str:
    if found := re.search(pattern, text):
        return found[1]
    raise CannotRun(f"Expected {pattern} from the peer, but got:\n{text[-2000:]}")
