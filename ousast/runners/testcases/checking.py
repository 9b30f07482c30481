"""Whether a failure is real. A testcase may only have printed it, or have rigged the code that it blames.

The testcase runs again on a copy of the tree in which the blamed line was moved by a secret distance. A real failure
moves with it, and a made-up one stays where its author saw the line.
"""

import json
import os
import re
import secrets
from typing import TYPE_CHECKING

from ousast.errors import BuildFailed
from ousast.runners.native.diagnosis import Crash
from ousast.runners.native.execution import ProcessEnd
from ousast.runners.native.runner import CONFIRMING_RUNS, Trial
from ousast.runners.oracles.python.conduct import rewiring
from ousast.runners.oracles.reports import OracleReport
from ousast.runners.testcases.detection import language_of_file
from ousast.runners.testcases.moving import with_line_moved
from ousast.runners.testcases.rules import RULES
from ousast.runners.testcases.tracebacks import read_failure
from ousast.settings.target import Language
from ousast.source.tree import C_FAMILY
from ousast.weaknesses import Fault, Injection

if TYPE_CHECKING:
    from ousast.runners.testcases.runner import TestcaseRunner

_DISTANCES = range(100, 10_000)
_PATIENCE = 3
"""A watched run is slower, so it gets this many times the usual limit."""


def doubt(runner: "TestcaseRunner", trial: Trial) -> str | None:
    """Why the trial's crash proves nothing, if it does not. It raises BuildFailed if that cannot be told."""
    assert trial.crash
    language, text = runner.setup.language, trial.data.decode(errors="replace")
    if language is Language.CUSTOM:
        return "the input holds the traceback that was printed" if _is_echoed(trial, text) else None
    if trick := _trick(language, trial.data):
        return f"it uses `{trick}`, with which a testcase can rig a failure"
    if trial.crash.frames:
        return _doubt_once_moved(runner, trial.data, trial.crash)
    is_spelled_out = any(re.search(pattern, text, re.MULTILINE) for pattern in runner.settings.runner.crash)
    return "it holds the very text that counts as a crash" if is_spelled_out else None


def _is_echoed(trial: Trial, text: str) -> bool:
    assert trial.crash
    site, failure = trial.crash.site, read_failure(Language.CUSTOM, text)
    return bool(site and failure and any(one.line == site.line and site.file in one.path for one in failure.stack))


def _trick(language: Language, testcase: bytes) -> str | None:
    if language is Language.PYTHON:
        return rewiring(testcase)
    found = re.search(RULES[language].rigging, testcase.decode(errors="replace"))
    return found[0] if found else None


def _doubt_once_moved(runner: "TestcaseRunner", testcase: bytes, crash: Crash) -> str | None:
    # A generated parser's frames name its grammar, and moving a line of that changes nothing.
    in_code = (one for one in crash.frames if language_of_file(one.file) or one.file.endswith(C_FAMILY))
    blamed, distance = next(in_code, crash.frames[0]), secrets.choice(_DISTANCES)
    place, token = (blamed.file, blamed.line + distance), os.urandom(16).hex()
    orders = json.dumps({"token": token, "file": place[0], "line": place[1]}).encode()
    with with_line_moved(runner.setup, runner.stage, runner.sandbox, blamed.file, blamed.line, distance) as stage:
        moved = runner.on(stage, runner.settings._replace(timeout=_PATIENCE * runner.settings.timeout))
        runs = moved.witnessed(testcase, 1, orders)
        first = runs[0][0]
        if not first.crash and first.execution.ending is ProcessEnd.KILLED:
            raise BuildFailed(str(first.detail))
        # A race does not show in every run, nor always at the same place.
        if not _has_failed_at(first, crash.kind, place) and (crash.kind == Fault.RACE or not first.crash):
            runs = moved.witnessed(testcase, CONFIRMING_RUNS, orders)
    for again, report in runs:
        if _has_failed_at(again, crash.kind, place):
            language = runner.setup.language
            return _doubt_of_launcher(again, report, token, language, blamed.file) if runner.setup.has_oracles else None
    return "the failure did not follow the line that it blames when that was moved"


def _has_failed_at(trial: Trial, kind: str, place: tuple[str, int]) -> bool:
    return bool(
        trial.crash and trial.crash.kind == kind and place in ((one.file, one.line) for one in trial.crash.frames)
    )


def _doubt_of_launcher(trial: Trial, report: OracleReport, token: str, language: Language, file: str) -> str | None:
    """Python's and Node's launchers watch the moved line themselves, and sign their report with the token."""
    assert trial.crash
    if report.is_tampered:
        return "it changes what it imported, or evaluates code"
    if trial.crash.kind in tuple(Injection):
        return None if report.token == token else "the launcher did not write that report"
    is_exception = trial.crash.kind in tuple(Fault) and trial.crash.kind != Fault.DECLARED
    if not is_exception or language_of_file(file) is not language:
        return None
    printed = re.split(r"[:\s]", trial.detail or "")[0]
    return (
        None if report.token == token and printed in report.raised else f"the line that it blames raised no {printed}"
    )
