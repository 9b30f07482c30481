"""Lists the findings, the leads and the rejected crashes as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.source.leads.lead import LeadStatus
from ousast.text import harmless

_SHOWN_IN_SHORT = 10


def findings_text(results: Results, *, in_full: bool) -> Iterator[str]:
    def section(title: str, findings: Sequence[Finding], in_full: bool = in_full) -> Iterator[str]:
        if findings:
            shown = findings if in_full else findings[:_SHOWN_IN_SHORT]
            yield f"{title}: {len(findings)}"
            yield from (f"  {finding.id}  {harmless(remark(finding, results))}" for finding in shown)
            if more := len(findings) - len(shown):
                yield f"  and {more} more, which `ousast findings` lists"

    yield f"Findings: {results.count if results.open_findings or results.unjudged else 'none'}"
    # If every finding is new, as after a first audit, the mark would tell none apart.
    marked = set(results.changes.new if results.changes.known else ())
    for finding in results.open_findings:
        new = " (new)" if finding.id in marked else ""
        accepted = " (accepted)" if finding.id in results.decisions else ""
        grades = f"{finding.status:9}  {finding.severity:6}  {finding.cwe}"
        yield harmless(f"  {finding.id}  {grades}  {finding.title}{accepted}{new}")
        if finding.crash and finding.crash.caveat:
            yield f"      {finding.crash.caveat}"
        if finding.lead and finding.lead.status is LeadStatus.REVIEWED and in_full:
            yield f"      {harmless(finding.lead.why)}"
    if any(results.changes):
        yield f"Since the last run: {results.changes}"
    yield from section("Unreviewed leads, which are not findings", results.unjudged)
    yield from section("Dropped by triage", results.dropped)
    yield from section("Denial of service, from input alone", results.denials_of_service, in_full=True)
    others = [finding for finding in results.rejected_crashes if not finding.denial_of_service]
    if in_full:
        yield from section("Rejected", others)
    elif reasons := Counter(finding.crash.reason for finding in others if finding.crash):
        yield "Rejected: " + ", ".join(f"{count} ({reason})" for reason, count in reasons.items())
    yield from section("Fixed", results.fixed, in_full=True)
    yield from section("Dismissed", results.dismissed)
    if cleared := results.cleared:
        yield f"Cleared by review: {len(cleared)}"


def remark(finding: Finding, results: Results) -> str:
    """Return one line that names the finding and gives the reason for its status."""
    if decision := results.decisions.get(finding.id):
        return f"{finding.title}: {decision.why}"
    if crash := finding.crash:
        return f"{crash.reason or crash.kind} in {crash.place}" + (f". {crash.caveat}" if crash.unreached else "")
    lead = finding.lead
    assert lead
    reasons = {LeadStatus.UNDECIDED: f"the votes were {lead.votes}", LeadStatus.DROPPED: lead.why}
    text = f"{finding.title}: {reasons.get(lead.status, lead.evidence)}"
    if run := results.lead_runs.get(finding.id):
        return f"{text} [{run.outcome}: {run.why}]" if run.why else f"{text} [{run.outcome}]"
    return text
