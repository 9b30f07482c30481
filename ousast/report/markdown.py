"""Findings as Markdown for the code's maintainers. Whatever came from the target or a model is set as code."""

from collections.abc import Iterator

from ousast.findings.results import Item, Results
from ousast.findings.write_up import EXIT_STATUSES, block, code
from ousast.report.finding_view import FindingView, FindingViews
from ousast.report.latest_run import LatestRun
from ousast.source.caps import harmless


def markdown(night: LatestRun) -> str:
    results = night.results
    parts = [f"# Audit of {code(results.target.name)}", night.headline]
    parts.append(f"Findings: {results.count}. Since the last run: {results.changes}.")
    if night.examination:
        parts.append(f"Coverage: {night.examination.headline}")
    if gaps := [f"- {code(harmless(gap))}" for gap in night.gaps()]:
        parts += ["**This audit is not complete.**", "\n".join(gaps)]
    for sheet in map(FindingViews(results).of, results.findings):
        parts += _sections(sheet, "##")
    return "\n\n".join(parts) + "\n"


def markdown_of(item: Item, results: Results) -> str:
    return "\n\n".join(_sections(FindingViews(results).of(item), "#")) + "\n"


def _sections(sheet: FindingView, level: str) -> Iterator[str]:
    item = sheet.item
    yield f"{level} {code(sheet.what)} in {code(sheet.place)}"
    yield f"{code(item.id)}: {sheet.status}, severity {item.severity}, {code(item.cwe)}. {sheet.meaning}".rstrip()
    if sheet.facts:
        yield "\n".join(f"- {name}: {code(text)}" for name, text in sheet.facts)
    for title, text in sheet.quotes():
        yield from (f"{level}# {title}", block(text))
    if sheet.evidence:
        yield from (f"{level}# Reproduce", block(f"{sheet.evidence.script} SOURCE_DIR"), EXIT_STATUSES)
