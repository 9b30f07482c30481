"""Formats spend as tables of plain text. No line is wrapped or cut, so a narrow terminal loses no digit."""

from collections.abc import Sequence

from ousast.models.ledger import Spend
from ousast.runs.attribution import Attribution, Figures

_LABELS = ("task", "model", "status")
FIGURES = ("calls", "prompt", "cache_hit", "output", "usd")
_STATUSES = {
    "wall": "stopped by its time limit",
    "iterations": "finished its iterations",
    "budget": "stopped by its budget",
    "provider": "stopped by a failing provider",
    "refused": "stopped by the model's refusals",
    "unbuilt": "had nothing to run",
}
ESTIMATED = "~ includes calls whose usage was lost, counted at their worst case."


def cells(figures: Figures) -> list[str]:
    mark = "~" if figures["estimated"] else ""
    counts = (figures["prompt"], figures["cache_hit"], figures["output"])
    return [
        f"{figures['calls']:,}",
        *("n/a" if count is None else f"{mark}{count:,}" for count in counts),
        dollars(figures["usd"], mark),
    ]


def dollars(usd: float | None, mark: str) -> str:
    return "n/a" if usd is None else f"{mark}{usd:.6f}"


def spent_dollars(spend: Spend) -> str:
    return dollars(spend.usd, "~$" if spend.estimated else "$")


def aligned(rows: Sequence[Sequence[str]], labels: int) -> list[str]:
    """Return the rows as lines, with the first `labels` columns aligned left and the others aligned right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ("<" * labels).ljust(len(widths), ">")
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]


def attribution_text(attribution: Attribution) -> str:
    """Return the table that `plane status` prints."""
    status = _STATUSES.get(attribution["status"], attribution["status"])
    lines = [f"Run {attribution['run']}: {status}", "", *aligned(attribution_rows(attribution), len(_LABELS))]
    return "\n".join([*lines, "", ESTIMATED] if attribution["total"]["estimated"] else lines)


def attribution_rows(attribution: Attribution) -> list[tuple[str, ...]]:
    table: list[tuple[str, ...]] = [_LABELS + FIGURES]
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
