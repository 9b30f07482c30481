"""Findings, denial of service and the rest of the rejected index, as text."""

from collections import Counter
from collections.abc import Iterator

from ousast.board.crashes import Crashes, Status
from ousast.probe.grading import grade


def findings_text(crashes: Crashes, *, every_rejection: bool) -> Iterator[str]:
    entries = crashes.all()
    findings = [entry for entry in entries if entry.is_finding]
    yield f"Findings: {len(findings) or 'none'}"
    for entry in findings:
        cwe, severity = grade(entry.kind, entry.access)
        yield f"  {entry.id}  {entry.status}  {severity:6}  {cwe}  {entry.title}"
    denials = [entry for entry in entries if entry.denial_of_service]
    others = [entry for entry in entries if entry.status is Status.REJECTED and not entry.denial_of_service]
    sections = {
        "Denial of service, from input alone": denials,
        "Rejected": others if every_rejection else [],
        "Fixed": [entry for entry in entries if entry.status is Status.FIXED],
    }
    for title, members in sections.items():
        if members:
            yield f"{title}: {len(members)}"
            yield from (f"  {entry.id}  {entry.reason or entry.kind} in {entry.place}" for entry in members)
    if others and not every_rejection:
        reasons = Counter(entry.reason for entry in others)
        yield "Rejected: " + ", ".join(f"{count} ({reason})" for reason, count in reasons.items())
