"""Checks that a testcase's crash is real. A testcase could print a fake traceback, or tamper with the target's code.

The testcase is run again on a copy of the tree in which the blamed line is moved down by a random number of lines. A
real traceback then shows the new line number, and a fake one still shows the old.
"""

import codecs
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ousast.errors import BuildFailed
from ousast.runners.crash import Crash
from ousast.runners.harness import Delivery
from ousast.runners.oracles.launcher import WITNESS, OracleReport
from ousast.runners.rate import CONFIRMING_RUNS
from ousast.runners.registry import language_of_file
from ousast.runners.runner import Trial
from ousast.runners.testcases.execution import Executor
from ousast.runners.testcases.language import Language
from ousast.runners.testcases.staging import BUILD_LIMITS, StagedTree
from ousast.runners.testcases.tracebacks import readable
from ousast.sandbox.local import remove
from ousast.source.tree import C_FAMILY
from ousast.weaknesses import Fault, Injection

_DISTANCES = range(100, 10_000)
_PATIENCE = 3
"""The run that checks a crash for forgery is traced and so slower. It gets this many times the usual time limit."""
_COPY = "cp -R source/. tree && cp -Rp earlier/. built && chmod -R u+w tree built || exit"


def doubt(executor: Executor, trial: Trial) -> str | None:
    """Return a reason to think that the testcase faked its crash, or None if the crash is real.

    Raise BuildFailed if the code could not be built again for the check.
    """
    assert trial.crash
    language, text = executor.language, trial.data.decode(errors="replace")
    if language.delivery is not Delivery.SCRIPT:
        return "the input holds the traceback that was printed" if _is_echoed(language, trial.crash, text) else None
    if trick := language.rigging(trial.data):
        return f"it uses `{trick}`, with which a testcase can rig a failure"
    if trial.crash.frames:
        return _doubt_once_moved(executor, trial.data, trial.crash)
    is_spelled_out = any(re.search(pattern, text, re.MULTILINE) for pattern in language.settings.runner.crash)
    return "it holds the very text that counts as a crash" if is_spelled_out else None


def _is_echoed(language: Language, crash: Crash, text: str) -> bool:
    site, failure = crash.site, language.read_traceback(readable(text))
    return bool(site and failure and any(one.line == site.line and site.file in one.path for one in failure.stack))


def _doubt_once_moved(executor: Executor, testcase: bytes, crash: Crash) -> str | None:
    language = executor.language
    # A generated parser's frames name its grammar, and moving a line of that changes nothing.
    in_code = (one for one in crash.frames if language_of_file(one.file) or one.file.endswith(C_FAMILY))
    blamed, distance = next(in_code, crash.frames[0]), secrets.choice(_DISTANCES)
    place, token = (blamed.file, blamed.line + distance), os.urandom(16).hex()
    launch = language.launch(testcase)
    if language.oracle:
        launch.files[WITNESS] = json.dumps({"token": token, "file": place[0], "line": place[1]}).encode()
    with _with_line_moved(executor, blamed.file, blamed.line, distance) as stage:
        moved = Executor(language, stage, executor.sandbox, _PATIENCE * language.settings.timeout)
        runs = moved.launch(testcase, launch, 1)
        first = runs[0][0]
        if first.error:
            raise BuildFailed(first.error)
        # A race does not show in every run, nor always at the same place.
        if not _has_failed_at(first, crash.kind, place) and (crash.kind == Fault.RACE or not first.crash):
            runs = moved.launch(testcase, launch, CONFIRMING_RUNS)
    for again, report in runs:
        if _has_failed_at(again, crash.kind, place):
            return _doubt_of_oracle(again, report, token, language.covers(blamed.file)) if language.oracle else None
    return "the failure did not follow the line that it blames when that was moved"


def _has_failed_at(trial: Trial, kind: str, place: tuple[str, int]) -> bool:
    crash = trial.crash
    return bool(crash and crash.kind == kind and place in ((one.file, one.line) for one in crash.frames))


def _doubt_of_oracle(trial: Trial, report: OracleReport, token: str, can_watch_the_line: bool) -> str | None:
    """Return a reason to distrust a crash, from the report of the check inside the testcase's process, or None.

    That check watches whether the blamed line really raises the exception. Its report must hold `token`, which the
    testcase cannot know.
    """
    assert trial.crash
    if report.is_tampered:
        return "it changes what it imported, or evaluates code"
    if trial.crash.kind in tuple(Injection):
        return None if report.token == token else "the launcher did not write that report"
    is_exception = trial.crash.kind in tuple(Fault) and trial.crash.kind != Fault.DECLARED
    printed = re.split(r"[:\s]", trial.detail or "")[0]
    if is_exception and can_watch_the_line and not (report.token == token and printed in report.raised):
        return f"the line that it blames raised no {printed}"
    return None


@contextmanager
def _with_line_moved(executor: Executor, file: str, line: int, by: int) -> Iterator[StagedTree]:
    """Yield a temporary copy of the built tree, with `by` empty lines inserted above line `line` of `file`."""
    stage = executor.stage
    copy = StagedTree(stage.folder / "moved" / os.urandom(8).hex())
    edited = (stage.tree / file).resolve()

    def duplicate(source: str, destination: str) -> None:
        if source == str(edited):
            Path(destination).write_bytes(_moved(edited.read_bytes(), line, by))
            return
        try:
            os.link(source, destination)
        except OSError:  # Not every file system has hard links.
            shutil.copy2(source, destination)

    try:
        for name, folder in stage.inputs.items():
            shutil.copytree(folder.resolve(), copy.inputs[name], symlinks=True, copy_function=duplicate)
        yield _rebuilt(executor, copy) if file.endswith(executor.language.scripts.compiled_ahead) else copy
    finally:
        remove(copy.folder)


def _rebuilt(executor: Executor, copy: StagedTree) -> StagedTree:
    """Build an edited copy of the tree again. The user's own build command is skipped, since it might undo the edit."""
    built, inputs = StagedTree(copy.folder / "again"), {"source": copy.tree, "earlier": copy.inputs["built"]}
    job = executor.language.job(f"{_COPY}\n{executor.language.own_scripts().build}", inputs, {}, BUILD_LIMITS)
    with executor.sandbox.run(job) as result:
        if not (result.ok and all(result.keep(name, folder) for name, folder in built.inputs.items())):
            raise BuildFailed(result.complaint)
    return built


def _moved(source: bytes, line: int, by: int) -> bytes:
    mark = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = source.removeprefix(mark).splitlines(keepends=True)
    above = min(line - 1, len(lines))
    while above and lines[above - 1].rstrip(b"\r\n").endswith(b"\\"):
        above -= 1  # An empty line would cut a continued one short.
    ending = b"\r" if above and lines[above - 1].endswith(b"\r") else b"\n"
    return b"".join([mark, *lines[:above], ending * by, *lines[above:]])
