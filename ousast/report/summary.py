"""What an audit says when it ends."""

import shlex
from collections.abc import Iterator

from ousast.findings.crashes import FiledCrash
from ousast.report.findings import findings_text
from ousast.report.state import AuditState, clock
from ousast.source.caps import harmless

_SHOWN_NOTES = 4
_NOTE_WIDTH = 240
_SHOWN_OBSTACLES = 5
STOPS = {
    "done": "it had no more to do",
    "wall": "its time was up",
    "iterations": "its iterations were done",
    "budget": "its budget was spent",
    "provider": "the provider kept failing",
    "refused": "the model kept refusing",
    "replayed": "the recording was played to its end",
    "unbuilt": "it had nothing to run",
    "interrupted": "it was interrupted",
}


def summary(state: AuditState) -> Iterator[str]:
    why = STOPS[str(state.stop_reason)]
    yield f"Run {state.run} on {state.target.name} ended after {clock(state.elapsed)}: {why}."
    examination = state.examination
    yield f"Coverage: {examination.headline}"
    fuzzed = sum(harness.executions > 0 for harness in state.harnesses)
    if state.edges is not None and state.stop_reason != "replayed":
        yield f"Fuzzed {fuzzed} of {len(state.harnesses)} harnesses: {state.coverage}."
    if state.cluster:
        yield f"Cluster: {state.cluster}."
    if state.sessions:
        yield "Sessions: " + ", ".join(f"{count} {outcome}" for outcome, count in state.sessions.items()) + "."
    if state.ceiling and state.edges is not None:
        yield f"Cards: {state.cards['closed']} closed, {state.cards['open']} open."
    yield f"Spent: {state.bill}."
    yield from map(harmless, _left_out(state))
    yield ""
    yield from findings_text(state.results, in_full=False)
    yield ""
    if state.page:
        yield f"Report: {state.page}"
    yield from _next_steps(state)


def _left_out(state: AuditState) -> Iterator[str]:
    examination = state.examination
    yield from examination.remarks()
    if examination.obstacles:
        yield "Not examined, the most important first:"
    # A gap decides the verdict, so it is shown even if larger obstacles have used up the room.
    gaps = [obstacle for obstacle in examination.obstacles if obstacle.is_gap]
    shown = {*map(id, examination.obstacles[:_SHOWN_OBSTACLES]), *map(id, gaps[:_SHOWN_OBSTACLES])}
    for obstacle in (one for one in examination.obstacles if id(one) in shown):
        yield f"  - {obstacle.what}" + (f" ({obstacle.lines:,} lines)" if obstacle.lines > 1 else "")
        if obstacle.remedy:
            yield f"    {obstacle.remedy}"
    if more := len(examination.obstacles) - len(shown):
        yield f"  and {more} more, which the report lists."
    if any("`" in obstacle.remedy for obstacle in examination.obstacles):
        yield f"Settings go in {state.target.settings_file}."
    explained = {examination.failure, *(gap.what for gap in examination.gaps)}
    if notes := [*(gap for gap in state.gaps if gap not in explained), *state.notes]:
        yield "Left out:"
        yield from (f"  {note[:_NOTE_WIDTH]}" for note in notes[:_SHOWN_NOTES])
        if more := len(notes[_SHOWN_NOTES:]):
            yield f"  and {more} more, which --json lists."


def _next_steps(state: AuditState) -> Iterator[str]:
    results = state.results
    if crash := next((item for item in results.findings if isinstance(item, FiledCrash)), None):
        bundle = results.crashes.folder(crash)
        yield f"Next: read {bundle / 'report.md'}"
        yield f"Reproduce: {shlex.join([str(bundle / 'reproduce.sh'), str(state.target.source)])}"
    elif results.findings:
        yield "Next: `ousast findings` gives the reasons. Answer with `ousast accept ID` or `dismiss ID --why TEXT`."
    elif results.unjudged:
        advice = "a later run goes on with the leads that are left" if state.ceiling else "--model reviews the leads"
        yield f"Next: {advice}."
    elif state.examination.failure and state.examination.obstacles:
        yield 'Next: mend the first thing under "Not examined", and run it again.'
    elif state.harnesses and not state.ceiling and state.stop_reason != "interrupted":
        yield "Next: a longer --wall goes on from this corpus; --model sets agents where fuzzing is stuck."
    if state.ceiling:
        yield f"The bill: ousast plane status {state.run}"
    if state.stop_reason == "interrupted":
        yield "Next: the same command resumes this run."
