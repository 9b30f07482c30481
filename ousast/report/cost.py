"""A workspace's spend as text."""

from collections.abc import Iterator

from ousast.report.table import ESTIMATED, FIGURES, aligned, cells, dollars
from ousast.runs.cost import Cost, Line


def cost_text(cost: Cost) -> Iterator[str]:
    sections = {"run": cost["runs"], "model": cost["models"], "stage": cost["stages"], "finding": cost["findings"]}
    rows: list[list[str]] = []
    for title, lines in sections.items():
        rows += [[f"By {title}", *FIGURES, "cache_saved"], *(_row(line, "  ") for line in lines)]
        rows.append([""] * len(rows[0]))
    yield from aligned([*rows, _row(cost["total"], "")], labels=1) if cost["runs"] else ["No model has been called."]
    if cost["total"]["estimated"]:
        yield f"\n{ESTIMATED}"
    yield from (f"\nWarning: {warning}" for warning in cost["warnings"])


def _row(line: Line, indent: str) -> list[str]:
    return [indent + line["name"], *cells(line), dollars(line["cache_saved_usd"], "~" if line["estimated"] else "")]
