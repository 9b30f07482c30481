"""The gate `tests`: runs the tree's own tests. A patch fails only if it breaks a test that passed before."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun
from ousast.fix.checks import Refuted, Unchecked
from ousast.runners.native.build.capture import RESET_TIMES
from ousast.runners.native.build.systems import BUILD_FOLDER
from ousast.runners.testcases.language import Language
from ousast.runners.testcases.staging import BUILD_LIMITS
from ousast.sandbox.job import Job
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate
from ousast.settings.target import TargetSettings
from ousast.source import access, tree

_LIMITS = BUILD_LIMITS._replace(seconds=900, output_bytes=4 << 20)
_WHOLE = "the command as a whole"
_PASSES = (
    r"Test +#\d+: (\S+) \.* +Passed",  # CTest
    r"^ *\d+/\d+ (\S.*?) +OK +[\d.]+s$",  # Meson
    r"^PASS(?:ED|:) (\S+)",  # pytest and Automake
    r"^ *--- PASS: (\S+)",  # Go
    r"^(\S.*?) \.\.\. ok$",  # Cargo and unittest
    r"^ *ok \d+ (?:- )?([^#\n]+)$",  # TAP
)
_MAKE_GOAL = r"(?m)^(check|tests?) *:(?!=)"


class SuiteCommand(NamedTuple):
    script: str
    programs: tuple[str, ...] = ()


class SuiteResult(NamedTuple):
    passed: set[str]
    complaint: str


class Suite:
    def __init__(self, source: Path, settings: TargetSettings, language: Language | None, sandbox: Sandbox) -> None:
        self._source = source
        self._settings_file = settings.file
        self._language = language
        self._sandbox = sandbox
        self._command = SuiteCommand(settings.test) if settings.test else _detected(source, language)

    def compare(self, patched: Path, changed: Iterable[str]) -> str:
        before = self._before.passed
        if not before:
            raise Unchecked(
                f"No test passes even without the patch. Set `test` in {self._settings_file}.\n{self._before.complaint}"
            )
        after = self._run(patched, [path for path in changed if path.endswith(tree.C_FAMILY)])
        if broken := sorted(before - after.passed, key=lambda name: (name == _WHOLE, name)):
            raise Refuted(f"This passed before, and no longer does: {', '.join(broken[:5])}.\n{after.complaint}")
        named = len(before - {_WHOLE})
        return f"The tests that passed before still do: {named}." if named else "The test command still succeeds."

    @cached_property
    def _before(self) -> SuiteResult:
        return self._run(self._source, [])

    def _run(self, source: Path, edited: Sequence[str]) -> SuiteResult:
        if not self._command:
            raise Unchecked(f"No tests were found. If the tree has some, set `test` in {self._settings_file}.")
        # The edited files must look new, or make would run a test program that was built before the patch.
        touch = shlex.join(["touch", "-c", "--", *edited]) if edited else ""
        script = f"cp -R source/. tree && {RESET_TIMES} && cd tree || exit\n{touch}\n{self._command.script}"
        if self._language:
            try:
                job = self._language.job(script, {"source": source}, {}, _LIMITS)
            except CannotRun as error:
                raise Unchecked(str(error)) from error
        else:
            programs = [*map(locate, self._command.programs)]
            job = Job(["sh", "-c", script], {"source": source}, programs=programs, limits=_LIMITS)
        with self._sandbox.run(job) as result:
            names = {name for pattern in _PASSES for name in re.findall(pattern, result.output, re.MULTILINE)}
            # A test command may succeed only because it found nothing to run.
            is_empty = re.search(r"No tests (were found|defined)|^Ran 0 tests|^# tests 0$", result.output, re.MULTILINE)
            return SuiteResult(names | ({_WHOLE} if result.ok and not is_empty else set()), result.complaint)


def _detected(source: Path, language: Language | None) -> SuiteCommand | None:
    """Return the command that runs the tree's tests, as its language or its build system suggests."""

    def says(name: str, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, "\n".join(access.lines(source, name)))

    if language and (command := language.test_command(source)):
        return SuiteCommand(command)
    fresh = f"rm -rf {BUILD_FOLDER}"
    if says("CMakeLists.txt", r"(?i)enable_testing|include\s*\(\s*CTest|add_test|add_subdirectory\s*\(\s*tests?\b"):
        configure = f"{fresh} && cmake -S . -B {BUILD_FOLDER} -DCMAKE_POLICY_VERSION_MINIMUM=3.5"
        return SuiteCommand(
            f'{configure} && cd {BUILD_FOLDER} && {{ make -k -j"$(nproc)"; ctest; }}', ("cmake", "make")
        )
    if says("meson.build", r"\btest\s*\(|subdir\s*\(\s*'tests?'"):
        configure = f"{fresh} && meson setup {BUILD_FOLDER} --wrap-mode=nodownload"
        return SuiteCommand(f"{configure} && meson test -C {BUILD_FOLDER}", ("meson", "ninja"))
    if (source / "configure").is_file() and (goal := says("Makefile.in", _MAKE_GOAL)):
        return SuiteCommand(f"chmod +x configure && ./configure && make -k {goal[1]}", ("make",))
    goals = filter(None, (says(name, _MAKE_GOAL) for name in ("GNUmakefile", "makefile", "Makefile")))
    return next((SuiteCommand(f"make -k {goal[1]}", ("make",)) for goal in goals), None)
