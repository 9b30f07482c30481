"""Writes findings as SARIF 2.1.0, within the limits of GitHub code scanning."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from ousast.findings.finding import Finding
from ousast.findings.write_up import EXIT_STATUSES
from ousast.report.detail import FindingView, views
from ousast.report.journal import LatestRun
from ousast.text import harmless
from ousast.version import VERSION
from ousast.weaknesses import Severity

Json = dict[str, Any]

MOST_RESULTS = 5000
"""GitHub code scanning keeps at most this many results of one run."""
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.HIGH: ("error", "8.0"), Severity.MEDIUM: ("warning", "5.5"), Severity.LOW: ("note", "3.0")}
_FAILURES = ("error", "killed", "provider")
"""The statuses of a Run that SARIF reports as a failure.

Reaching a limit or being stopped by the user is not among them, since GitHub refuses the results of a failed run.
"""
_HELP = (
    "`ousast findings ID` shows the finding in full. A confirmed one has a folder with the input and `reproduce.sh`. "
    f"{EXIT_STATUSES} A reviewed one is a judgment, with its reasons. `ousast dismiss ID --why TEXT` sets either aside."
)


def sarif(audit: LatestRun) -> str:
    """Return the SARIF log. It omits dismissed findings, since code scanning ignores `suppressions`."""
    results, target = audit.results, audit.results.target
    folder = target.source.relative_to(target.repository or target.source)
    rules: dict[str, Json] = {}
    listed = []
    for view in views(results.open_findings[:MOST_RESULTS], results):
        rule = _rule(view.finding)
        rules.setdefault(rule["id"], rule)
        listed.append({"ruleId": rule["id"], "ruleIndex": list(rules).index(rule["id"]), **_result(view, folder)})
    has_failed = audit.attribution is not None and audit.attribution["status"] in _FAILURES
    # In SARIF, a notification of the level `error` says that the run failed.
    gaps = (("error" if has_failed else "warning", gap) for gap in audit.gaps())
    notices = [*gaps, *(("note", note) for note in _notes(audit))]
    invocation = {
        "executionSuccessful": not has_failed,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(harmless(text))} for level, text in notices
        ],
    }
    driver = {"name": "ousast", "version": VERSION, "rules": [*rules.values()]}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": listed}
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
    return orjson.dumps(log, option=orjson.OPT_INDENT_2).decode() + "\n"


def _notes(audit: LatestRun) -> Iterator[str]:
    if (count := len(audit.results.open_findings)) > MOST_RESULTS:
        yield f"Only the first {MOST_RESULTS} of {count} results are listed."
    if unjudged := audit.results.unjudged:
        yield f"Leads that have no verdict, and are not listed: {len(unjudged)}."
    if dismissed := audit.results.dismissed:
        yield f"Dismissed, and not listed: {len(dismissed)}."
    if audit.journal:
        yield from audit.journal.notes


def _rule(finding: Finding) -> Json:
    """Return the SARIF rule for the finding.

    GitHub takes a result's severity from its rule, so each kind of bug has one rule for each severity.
    """
    kind, cwe = (re.sub(r"[^A-Za-z0-9-]+", "-", name)[:80] for name in (finding.kind, finding.cwe))
    level, score = _LEVELS[finding.severity]
    weakness = re.fullmatch(r"CWE-(\d+)", cwe)
    return {
        "id": "/".join(filter(None, (kind, cwe, finding.severity))),
        "name": kind,
        "shortDescription": {"text": f"{kind} ({cwe})" if cwe else kind},
        "fullDescription": {"text": f"A bug of the kind {kind}, of {finding.severity} severity."},
        "help": {"text": _HELP, "markdown": _HELP},
        "defaultConfiguration": {"level": level},
        "properties": {
            "security-severity": score,
            "tags": ["security", *([f"external/cwe/cwe-{weakness[1]:0>3}"] if weakness else [])],
        },
    }


def _result(view: FindingView, folder: Path) -> Json:
    """Return the finding as a SARIF result.

    `folder` is the target's path within its repository. GitHub expects paths from the repository's root.
    """
    finding = view.finding
    stack = [("Stack", " < ".join(view.stack))] if view.stack else []
    lines = [f"{view.what} in {view.place}. {view.meaning}".rstrip(), f"Id: {finding.id}"]
    # Code scanning refuses a result with no place, so such a finding is put at the root.
    place = {"uri": quote(os.fsencode(folder / (finding.file or "."))), "uriBaseId": "%SRCROOT%"}
    return {
        "level": _LEVELS[finding.severity][0],
        "message": _message("\n".join([*lines, *(f"{name}: {text}" for name, text in [*stack, *view.facts])])),
        "locations": [{"physicalLocation": {"artifactLocation": place, "region": {"startLine": finding.line or 1}}}],
        # The upload action computes `primaryLocationLineHash`, and warns of each that differs from its own.
        "partialFingerprints": {"ousastId/v1": finding.id},
        "properties": {"status": finding.status, "new": view.is_new},
    }


def _message(text: str) -> Json:
    """Return the text as a SARIF message, with brackets (links) and braces (placeholders) escaped."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")}
