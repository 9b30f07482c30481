"""Writes findings as Markdown for the code's maintainers. Text from the target or a model is quoted in backticks."""

from collections.abc import Iterator

from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.findings.write_up import EXIT_STATUSES, block, code
from ousast.report.detail import FindingView, views
from ousast.report.journal import LatestRun
from ousast.text import harmless


def markdown(audit: LatestRun) -> str:
    results = audit.results
    parts = [f"# Audit of {code(results.target.name)}", audit.headline]
    parts.append(f"Findings: {results.count}. Since the last run: {results.changes}.")
    if audit.examination:
        parts.append(f"Coverage: {audit.examination.headline}")
    if gaps := [f"- {code(harmless(gap))}" for gap in audit.gaps()]:
        parts += ["**This audit is not complete.**", "\n".join(gaps)]
    for view in views(results.open_findings, results):
        parts += _sections(view, "##")
    return "\n\n".join(parts) + "\n"


def markdown_of(finding: Finding, results: Results) -> str:
    return "\n\n".join(_sections(next(views([finding], results)), "#")) + "\n"


def _sections(view: FindingView, level: str) -> Iterator[str]:
    finding = view.finding
    yield f"{level} {code(view.what)} in {code(view.place)}"
    grades = f"{finding.status}, severity {finding.severity}, {code(finding.cwe)}"
    yield f"{code(finding.id)}: {grades}. {view.meaning}".rstrip()
    if view.facts:
        yield "\n".join(f"- {name}: {code(text)}" for name, text in view.facts)
    for title, text in view.quotes():
        yield from (f"{level}# {title}", block(text))
    if view.bundle:
        yield from (f"{level}# Reproduce", block(f"{view.bundle.script} SOURCE_DIR"), EXIT_STATUSES)
