"""One finding in full, as text."""

import shlex
from collections.abc import Iterator

from ousast.findings.results import Item, Results
from ousast.findings.write_up import EXIT_STATUSES
from ousast.report.finding_view import FindingViews


def detail(item: Item, results: Results) -> Iterator[str]:
    sheet = FindingViews(results).of(item)
    age = ", new" if sheet.is_new else ", known" if item.id in results.changes.known else ""
    yield f"{sheet.what} in {sheet.place}"
    yield f"{item.id}: {sheet.status}{age}, severity {item.severity}, {item.cwe}. {sheet.meaning}".rstrip()
    yield from (f"{name}: {text}" for name, text in sheet.facts)
    for title, text in sheet.quotes():
        yield f"\n{title}:"
        yield from (f"  {line}" for line in text.split("\n"))
    if sheet.evidence:
        command = [str(results.target.folder / sheet.evidence.script), str(results.target.source)]
        yield f"\nReproduce: {shlex.join(command)}\n{EXIT_STATUSES}"
