"""Figures in columns, as plain text that is never wrapped or cut, so that none loses a digit on a narrow terminal."""

from collections.abc import Sequence

from ousast.models.ledger import Spend
from ousast.runs.attribution import Figures

FIGURES = ("calls", "prompt", "cache_hit", "output", "usd")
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
    """The first `labels` columns go to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ("<" * labels).ljust(len(widths), ">")
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]
