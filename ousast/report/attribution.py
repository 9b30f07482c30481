"""A Run's attribution as a text table."""

from ousast.report.table import ESTIMATED, FIGURES, aligned, cells
from ousast.runs.attribution import Attribution

LABELS = ("task", "model", "status")


def render(attribution: Attribution) -> str:
    lines = [f"Run {attribution['run']}: {attribution['status']}", "", *aligned(rows(attribution), len(LABELS))]
    return "\n".join([*lines, "", ESTIMATED] if attribution["total"]["estimated"] else lines)


def rows(attribution: Attribution) -> list[tuple[str, ...]]:
    table: list[tuple[str, ...]] = [LABELS + FIGURES]
    for task in attribution["tasks"]:
        table.append((task["task"], task["model"] or "-", task["status"], *cells(task)))
        table.extend(
            (f"  #{unit['launch']} agent {unit['agent']}", unit["model"] or "-", unit["status"], *cells(unit))
            for unit in attribution.get("units", ())
            if unit["task"] == task["task"]
        )
    table.extend(("subtotal", model["model"], "", *cells(model)) for model in attribution["models"])
    table.append(("total", "", "", *cells(attribution["total"])))
    return table
