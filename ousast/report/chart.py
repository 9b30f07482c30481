"""A figure over the time of a Run, as the points of a line in a box."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ousast.report.journal import ProgressSample
from ousast.report.state import clock

WIDTH, HEIGHT = 440, 90


class Chart(NamedTuple):
    title: str
    highest: str
    length: str
    points: str


def charts(samples: Sequence[ProgressSample]) -> Iterator[Chart]:
    series: list[tuple[str, str, list[float | None]]] = [
        ("Coverage", "{:,} edges", [sample.edges for sample in samples]),
        ("Spend", "${:.4f}", [sample.usd for sample in samples]),
        ("Tokens", "{:,}", [sample.tokens for sample in samples]),
    ]
    length = samples[-1].seconds
    for title, form, values in series:
        known = [(sample.seconds, value) for sample, value in zip(samples, values, strict=True) if value is not None]
        if length and (highest := max((value for _, value in known), default=0)):
            places = [(WIDTH * seconds / length, HEIGHT * (1 - value / highest)) for seconds, value in known]
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in [(places[0][0], HEIGHT), *places])
            yield Chart(title, form.format(highest), clock(length), points)
