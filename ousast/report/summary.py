"""What an audit says when it ends."""

import shlex
from collections.abc import Iterator

from ousast.board.crashes import Entry
from ousast.report.findings import findings_text
from ousast.report.state import AuditState, clock

_SHOWN_NOTES = 4
STOPS = {
    "done": "it had no more to do",
    "wall": "its time was up",
    "iterations": "its iterations were done",
    "budget": "its budget was spent",
    "provider": "the provider kept failing",
    "refused": "the model kept refusing",
    "replayed": "the recording was played to its end",
    "interrupted": "it was interrupted",
}


def summary(state: AuditState) -> Iterator[str]:
    why = STOPS[str(state.stop_reason)]
    yield f"Run {state.run} on {state.target.name} ended after {clock(state.elapsed)}: {why}."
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
    if state.notes:
        yield "Left out:"
        yield from (f"  {note[:150]}" for note in state.notes[:_SHOWN_NOTES])
        if more := state.notes[_SHOWN_NOTES:]:
            yield f"  and {len(more)} more, which --json lists."
    yield ""
    yield from findings_text(state.results, in_full=False)
    yield ""
    if state.page:
        yield f"Report: {state.page}"
    yield from _next_steps(state)


def _next_steps(state: AuditState) -> Iterator[str]:
    results = state.results
    if crash := next((item for item in results.findings if isinstance(item, Entry)), None):
        bundle = results.crashes.folder(crash)
        yield f"Next: read {bundle / 'report.md'}"
        yield f"Reproduce: {shlex.join([str(bundle / 'reproduce.sh'), str(state.target.source)])}"
    elif results.findings:
        yield "Next: `ousast findings` gives the reasons. Answer with `ousast accept ID` or `dismiss ID --why TEXT`."
    elif results.unjudged:
        advice = "a later run goes on with the leads that are left" if state.ceiling else "--model reviews the leads"
        yield f"Next: {advice}."
    elif state.harnesses and not any(one.executions for one in state.harnesses) and state.stop_reason == "wall":
        yield "Next: building took the whole wall, so nothing was fuzzed. The builds are kept; run it again."
    elif state.harnesses and not state.ceiling and state.stop_reason != "interrupted":
        yield "Next: a longer --wall goes on from this corpus; --model sets agents where fuzzing is stuck."
    if state.ceiling:
        yield f"The bill: ousast plane status {state.run}"
    if state.stop_reason == "interrupted":
        yield "Next: the same command resumes this run."
