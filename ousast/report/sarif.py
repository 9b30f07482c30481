"""Findings as SARIF 2.1.0, within the limits of GitHub code scanning."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ousast.findings.grading import Severity
from ousast.findings.write_up import EXIT_STATUSES
from ousast.report.finding_view import FindingView, FindingViews
from ousast.report.latest_run import LatestRun
from ousast.source.caps import harmless
from ousast.version import VERSION

Json = dict[str, Any]

MOST_RESULTS = 5000
"""Code scanning keeps no more of one run."""
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.HIGH: ("error", "8.0"), Severity.MEDIUM: ("warning", "5.5"), Severity.LOW: ("note", "3.0")}
_FAILURES = ("error", "killed", "provider")
"""Code scanning refuses the results of a run that failed. One that met a limit, or that the user ended, did not."""
_HELP = (
    "`ousast findings ID` shows the finding in full. A confirmed one has a folder with the input and `reproduce.sh`. "
    f"{EXIT_STATUSES} A reviewed one is a judgment, with its reasons. `ousast dismiss ID --why TEXT` sets either aside."
)


def sarif(night: LatestRun) -> str:
    """Dismissed findings are left out, since code scanning ignores `suppressions` and would keep them open."""
    results, target = night.results, night.results.target
    folder = target.source.relative_to(target.repository or target.source)
    rules: dict[str, Json] = {}
    listed = []
    for sheet in map(FindingViews(results).of, results.findings[:MOST_RESULTS]):
        rule = _rule(sheet)
        rules.setdefault(rule["id"], rule)
        listed.append({"ruleId": rule["id"], "ruleIndex": list(rules).index(rule["id"]), **_result(sheet, folder)})
    has_failed = night.attribution is not None and night.attribution["status"] in _FAILURES
    # In SARIF, a notification of the level `error` says that the run failed.
    gaps = (("error" if has_failed else "warning", gap) for gap in night.gaps())
    notices = [*gaps, *(("note", note) for note in _notes(night))]
    invocation = {
        "executionSuccessful": not has_failed,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(harmless(text))} for level, text in notices
        ],
    }
    driver = {"name": "ousast", "version": VERSION, "rules": [*rules.values()]}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": listed}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _notes(night: LatestRun) -> Iterator[str]:
    if (count := len(night.results.findings)) > MOST_RESULTS:
        yield f"Only the first {MOST_RESULTS} of {count} results are listed."
    if unjudged := night.results.unjudged:
        yield f"Leads that have no verdict, and are not listed: {len(unjudged)}."
    if dismissed := night.results.dismissed:
        yield f"Dismissed, and not listed: {len(dismissed)}."
    if night.journal:
        yield from night.journal.notes


def _rule(sheet: FindingView) -> Json:
    """Code scanning takes the severity from the rule, so a kind has a rule for each of its grades."""
    item = sheet.item
    kind, cwe = (re.sub(r"[^A-Za-z0-9-]+", "-", name)[:80] for name in (item.kind, item.cwe))
    level, score = _LEVELS[Severity(item.severity)]
    weakness = re.fullmatch(r"CWE-(\d+)", cwe)
    return {
        "id": "/".join(filter(None, (kind, cwe, item.severity))),
        "name": kind,
        "shortDescription": {"text": f"{kind} ({cwe})" if cwe else kind},
        "fullDescription": {"text": f"A bug of the kind {kind}, of {item.severity} severity."},
        "help": {"text": _HELP, "markdown": _HELP},
        "defaultConfiguration": {"level": level},
        "properties": {
            "security-severity": score,
            "tags": ["security", *([f"external/cwe/cwe-{weakness[1]:0>3}"] if weakness else [])],
        },
    }


def _result(sheet: FindingView, folder: Path) -> Json:
    """`folder` leads from the root of the repository, where code scanning starts each path, to the target."""
    item = sheet.item
    stack = [("Stack", " < ".join(sheet.stack))] if sheet.stack else []
    lines = [f"{sheet.what} in {sheet.place}. {sheet.meaning}".rstrip(), f"Id: {item.id}"]
    # Code scanning refuses a result with no place, so one that has none is put at the root.
    place = {"uri": quote(os.fsencode(folder / (item.file or "."))), "uriBaseId": "%SRCROOT%"}
    return {
        "level": _LEVELS[Severity(item.severity)][0],
        "message": _message("\n".join([*lines, *(f"{name}: {text}" for name, text in [*stack, *sheet.facts])])),
        "locations": [{"physicalLocation": {"artifactLocation": place, "region": {"startLine": item.line or 1}}}],
        # The upload action computes `primaryLocationLineHash`, and warns of each that differs from its own.
        "partialFingerprints": {"ousastId/v1": item.id},
        "properties": {"status": sheet.status, "new": sheet.is_new},
    }


def _message(text: str) -> Json:
    """In a message, brackets make links and braces make placeholders."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")}
