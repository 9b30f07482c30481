"""Findings, leads, denial of service and the rest of the rejected index, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ousast.findings.crashes import FiledCrash
from ousast.findings.leads import Lead, Standing
from ousast.findings.results import Item, Results
from ousast.source.caps import harmless

_LEADS_IN_SHORT = 10


def findings_text(results: Results, *, in_full: bool) -> Iterator[str]:
    yield f"Findings: {results.count if results.findings or results.unjudged else 'none'}"
    # Where all are new, as after a first audit, the mark would tell none apart.
    marked = set(results.changes.new if results.changes.known else ())
    for item in results.findings:
        new = " (new)" if item.id in marked else ""
        accepted = " (accepted)" if item.id in results.decisions else ""
        grades = f"{results.status(item):9}  {item.severity:6}  {item.cwe}"
        yield harmless(f"  {item.id}  {grades}  {item.title}{accepted}{new}")
        if isinstance(item, FiledCrash) and item.caveat:
            yield f"      {item.caveat}"
        if isinstance(item, Lead) and item.standing is Standing.REVIEWED and in_full:
            yield f"      {harmless(item.why)}"
    if any(results.changes):
        yield f"Since the last run: {results.changes}"
    yield from _section("Unreviewed leads, which are not findings", results.unjudged, results, in_full)
    yield from _section("Dropped by triage", results.leads(Standing.DROPPED), results, in_full)
    denials = [entry for entry in results.rejected if entry.denial_of_service]
    others = [entry for entry in results.rejected if not entry.denial_of_service]
    yield from _section("Denial of service, from input alone", denials, results, in_full=True)
    if in_full:
        yield from _section("Rejected", others, results, in_full)
    elif others:
        reasons = Counter(entry.reason for entry in others)
        yield "Rejected: " + ", ".join(f"{count} ({reason})" for reason, count in reasons.items())
    yield from _section("Fixed", results.fixed, results, in_full=True)
    yield from _section("Dismissed", results.dismissed, results, in_full)
    if cleared := results.leads(Standing.CLEARED):
        yield f"Cleared by review: {len(cleared)}"


def _section(title: str, items: Sequence[Item], results: Results, in_full: bool) -> Iterator[str]:
    if items:
        shown = items if in_full else items[:_LEADS_IN_SHORT]
        yield f"{title}: {len(items)}"
        yield from (f"  {item.id}  {harmless(remark(item, results))}" for item in shown)
        if more := len(items) - len(shown):
            yield f"  and {more} more, which `ousast findings` lists"


def remark(item: Item, results: Results) -> str:
    """Its title, and why it stands where it does."""
    if decision := results.decisions.get(item.id):
        return f"{item.title}: {decision.why}"
    if isinstance(item, FiledCrash):
        return f"{item.reason or item.kind} in {item.place}" + (f". {item.caveat}" if item.unreached else "")
    remarks = {Standing.UNDECIDED: f"the votes were {item.votes}", Standing.DROPPED: item.why}
    text = f"{item.title}: {remarks.get(item.standing, item.evidence)}"
    if run := results.lead_runs.get(item.id):
        return f"{text} [{run.outcome}: {run.why}]" if run.why else f"{text} [{run.outcome}]"
    return text
