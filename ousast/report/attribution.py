"""A Run's attribution as a text table."""

from ousast.plane.attribution import Attribution, Figures

LABELS = ("task", "model", "status")
FIGURES = ("calls", "prompt", "cache_hit", "output", "usd")


def render(attribution: Attribution) -> str:
    """Plain text that is never wrapped or cut, so that no figure loses a digit on a narrow terminal."""
    rows: list[tuple[str, ...]] = [LABELS + FIGURES]
    for task in attribution["tasks"]:
        rows.append((task["task"], task["model"] or "-", task["status"], *_cells(task)))
        rows.extend(
            (
                f"  #{unit['launch']} agent {unit['agent']}",
                unit["model"] or "-",
                unit["status"],
                *_cells(unit),
            )
            for unit in attribution.get("units", ())
            if unit["task"] == task["task"]
        )
    rows.extend(("subtotal", model["model"], "", *_cells(model)) for model in attribution["models"])
    rows.append(("total", "", "", *_cells(attribution["total"])))
    lines = [f"Run {attribution['run']}: {attribution['status']}", "", *_aligned(rows)]
    if attribution["total"]["estimated"]:
        lines += ["", "~ includes calls whose usage was lost, counted at their worst case."]
    return "\n".join(lines)


def _cells(figures: Figures) -> list[str]:
    mark = "~" if figures["estimated"] else ""
    counts = (figures["prompt"], figures["cache_hit"], figures["output"])
    usd = figures["usd"]
    return [
        f"{figures['calls']:,}",
        *("n/a" if count is None else f"{mark}{count:,}" for count in counts),
        "n/a" if usd is None else f"{mark}{usd:.6f}",
    ]


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * len(LABELS) + ">" * len(FIGURES)
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)) for row in rows
    ]
