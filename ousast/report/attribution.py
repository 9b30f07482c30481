"""A Run's attribution as a text table."""

from ousast.plane.attribution import Attribution
from ousast.report.table import ESTIMATED, FIGURES, aligned, cells

LABELS = ("task", "model", "status")


def render(attribution: Attribution) -> str:
    rows: list[tuple[str, ...]] = [LABELS + FIGURES]
    for task in attribution["tasks"]:
        rows.append((task["task"], task["model"] or "-", task["status"], *cells(task)))
        rows.extend(
            (f"  #{unit['launch']} agent {unit['agent']}", unit["model"] or "-", unit["status"], *cells(unit))
            for unit in attribution.get("units", ())
            if unit["task"] == task["task"]
        )
    rows.extend(("subtotal", model["model"], "", *cells(model)) for model in attribution["models"])
    rows.append(("total", "", "", *cells(attribution["total"])))
    lines = [f"Run {attribution['run']}: {attribution['status']}", "", *aligned(rows, len(LABELS))]
    return "\n".join([*lines, "", ESTIMATED] if attribution["total"]["estimated"] else lines)
