"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ousast.findings.grading import Severity
from ousast.findings.leads import Standing
from ousast.findings.write_up import EXIT_STATUSES
from ousast.report import attribution, chart
from ousast.report.coverage_table import folders
from ousast.report.finding_view import FindingViews
from ousast.report.findings import remark
from ousast.report.latest_run import LatestRun
from ousast.report.table import ESTIMATED
from ousast.source.caps import harmless
from ousast.version import VERSION

_OPEN_FINDINGS = 5
"""The rest start folded, which spares the browser their layout."""


def page(night: LatestRun) -> str:
    results, templates = night.results, files("ousast.report") / "templates"
    style = (templates / "page.css").read_text()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_visible)
    template = environment.from_string((templates / "page.html").read_text())
    sheets = FindingViews(results)
    return template.render(
        night=night,
        results=results,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        version=VERSION,
        gaps=[*night.gaps()],
        notes=[*night.other_gaps(), *night.journal.notes] if night.journal else [],
        examination=night.examination,
        folders=folders(night.examination.coverage) if night.examination else [],
        severities=list(Severity),
        tally=Counter(item.severity for item in results.findings),
        findings=[*map(sheets.of, results.findings)],
        open_findings=_OPEN_FINDINGS,
        rejected=[*map(sheets.of, results.rejected)],
        dropped=results.leads(Standing.DROPPED),
        cleared=results.leads(Standing.CLEARED),
        remark=lambda item: remark(item, results),
        exit_statuses=EXIT_STATUSES,
        charts=[*chart.charts(night.journal.samples)] if night.journal else [],
        box=(chart.WIDTH, chart.HEIGHT),
        bill=attribution.rows(night.attribution) if night.attribution else [],
        estimated=ESTIMATED,
    )


def _visible(value: object) -> object:
    """Escaping leaves alone the characters that reorder text, and bytes that are no text at all."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(harmless, value.split("\n")))
    return value
