"""Writes the report as one self-contained HTML page, with no scripts and no external resources."""

import base64
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ousast.coverage.figures import Counts, Coverage, FileCoverage, total
from ousast.findings.write_up import EXIT_STATUSES
from ousast.report.detail import views
from ousast.report.findings import remark
from ousast.report.journal import LatestRun, ProgressSample
from ousast.report.state import clock
from ousast.report.table import ESTIMATED, attribution_rows
from ousast.text import harmless_lines
from ousast.version import VERSION
from ousast.weaknesses import Severity

_UNFOLDED = 5
"""Only this many findings start out expanded on the page, so that the browser need not lay out the others."""
_CHART_WIDTH, _CHART_HEIGHT = 440, 90


def page(audit: LatestRun) -> str:
    results, templates = audit.results, files("ousast.report") / "templates"
    style = (templates / "page.css").read_text()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_visible)
    template = environment.from_string((templates / "page.html").read_text())
    return template.render(
        audit=audit,
        results=results,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        version=VERSION,
        gaps=[*audit.gaps()],
        notes=[*audit.other_gaps(), *audit.journal.notes] if audit.journal else [],
        examination=audit.examination,
        folders=_folders(audit.examination.coverage) if audit.examination else [],
        severities=list(Severity),
        tally=Counter(finding.severity for finding in results.open_findings),
        findings=[*views(results.open_findings, results)],
        unfolded=_UNFOLDED,
        rejected=[*views(results.rejected_crashes, results)],
        remark=lambda finding: remark(finding, results),
        exit_statuses=EXIT_STATUSES,
        charts=[*charts(audit.journal.samples)] if audit.journal else [],
        box=(_CHART_WIDTH, _CHART_HEIGHT),
        bill=attribution_rows(audit.attribution) if audit.attribution else [],
        estimated=ESTIMATED,
    )


def _visible(value: object) -> object:
    """Replace characters that reorder text, and invalid bytes, with visible escapes. HTML escaping leaves them in."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return harmless_lines(value)
    return value


class Chart(NamedTuple):
    """One quantity, such as spend, plotted over the time of a Run. `points` is in the format of an SVG line."""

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
            places = [
                (_CHART_WIDTH * seconds / length, _CHART_HEIGHT * (1 - value / highest)) for seconds, value in known
            ]
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in [(places[0][0], _CHART_HEIGHT), *places])
            yield Chart(title, form.format(highest), clock(length), points)


def _folders(coverage: Coverage) -> list[tuple[str, Counts, list[FileCoverage]]]:
    """Return each folder's name, coverage counts and the files directly in it, those with most unrun lines first."""
    by_folder = defaultdict(list)
    for file in sorted(coverage.files, key=lambda file: -_missed(file.counts)):
        by_folder[f"{os.path.dirname(file.file) or '.'}/"].append(file)
    counts = {name: total(file.counts for file in files) for name, files in by_folder.items()}
    return [(name, counts[name], by_folder[name]) for name in sorted(counts, key=lambda name: -_missed(counts[name]))]


def _missed(counts: Counts) -> int:
    return counts.lines - counts.lines_reached
