"""What ousast has to know about a language in order to run testcases in it.

The same shell scripts serve a probe and a bundle. They run in a folder that is also $HOME, where `tree` is the source
and `built` is what the build left. Both are read-only after the build. A build may see what the previous one left,
as `earlier`. $DEPENDENCIES is the folder of the tree's dependencies, if there is one.
"""

import copy
import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from ousast.errors import CannotRun
from ousast.runners import registry, secret_values
from ousast.runners.harness import Delivery
from ousast.runners.measured import FileLines
from ousast.runners.oracles.launcher import Oracle
from ousast.runners.testcases.tracebacks import FailureRules, Traceback
from ousast.sandbox import toolchain
from ousast.sandbox.job import Job, JobResult, Limits, Portable
from ousast.settings.target import TargetSettings
from ousast.workspace import Target

PROGRAM = "program"
"""The file that a `compile` script leaves."""
REPORT = "report.json"
"""The file in which an oracle says what it saw."""

_NO_CODE = r"\s*($|//|/\*|\*(/|\s|$))"


class Scripts(NamedTuple):
    testcase: str
    """The name of the testcase's file."""
    run: str
    """The command that runs a testcase. For a language with an oracle it is only the interpreter."""
    setup: str = ""
    """It comes before each of the other scripts."""
    build: str = ""
    compile: str = ""
    """It compiles one testcase."""
    wrapper: str = ""
    """Words that go in front of `run`."""
    compiled_ahead: tuple[str, ...] = ()
    """The endings of the files that `build` compiles. After an edit of one, the tree has to be built again."""


class Toolchain(NamedTuple):
    programs: tuple[str, ...]
    """Their real paths. The first is the language's own."""
    folders: tuple[str, ...] = ()
    """What they need to see beyond the usual parts of their prefixes."""


class TestcaseLaunch(NamedTuple):
    """The files and the scripts that run one testcase."""

    testcase: str
    files: dict[str, bytes]
    compile: str
    run: str


class Language(ABC):
    """One language, as one target uses it. Making one starts no process."""

    name: ClassVar[str]
    rules: FailureRules
    programs: ClassVar[tuple[str, ...]] = ()
    """The programs of its toolchain."""
    oracle: ClassVar[Oracle | None] = None
    delivery: ClassVar[Delivery] = Delivery.SCRIPT
    testcase_description: str
    """It tells an agent what to write, and follows the words "A testcase is"."""
    takes_text: ClassVar[str] = ""
    """A pattern for the types of parameters that carry bytes or text. It is empty if any parameter may."""
    syntax_check: ClassVar[str] = ""
    """A command that fails if a file does not parse, for a language whose build would not notice."""
    environment_marks: ClassVar[tuple[str, ...]] = ()
    """Paths, relative to a folder of dependencies, of which one exists if the folder is for this language."""
    dependencies_folder: ClassVar[str] = ""
    """The name that the folder of dependencies must have, if it matters."""

    def __init__(self, target: Target, settings: TargetSettings) -> None:
        self.target = target
        self.settings = settings

    @abstractmethod
    def own_scripts(self) -> Scripts:
        """Return the scripts without what the user's settings add."""

    @staticmethod
    @abstractmethod
    def read_traceback(text: str) -> Traceback | None:
        """Read what a program of this language prints when it dies. The text is untrusted."""

    @property
    def is_buildable(self) -> bool:
        """Whether an audit builds and runs the tree in this language without being asked to."""
        return False

    @property
    def can_fuzz(self) -> bool:
        return bool(registry.RUNNERS[self.name].fuzzer)

    def covers(self, file: str) -> bool:
        return registry.language_of_file(file) == self.name

    def is_importable(self, file: str) -> bool:
        """Return whether a testcase can call the public functions of this file."""
        return True

    def import_hint(self, tree: Path, file: str) -> str:
        """Return a sentence with the name by which a testcase imports this file, if its code does not show that."""
        return ""

    def test_command(self, source: Path) -> str | None:
        """Return the shell command that runs the tree's own tests, if it has some."""
        return None

    def install(self, draft: Path) -> Sequence[str] | None:
        """Fetch the declared dependencies, and return those that were passed over. None means that it cannot."""
        return None

    def find_toolchain(self) -> Toolchain:
        if packages := toolchain.missing_packages(*self.programs):
            raise CannotRun(f"The {self.name} runner lacks its toolchain. {toolchain.remedy(packages)}")
        return Toolchain(tuple(map(self.real_program, self.programs)))

    @staticmethod
    def real_program(name: str) -> str:
        """A version manager's link cannot work in the sandbox. GCC is an exception: it goes by its own name."""
        return toolchain.locate(name) if name == "gcc" else os.path.realpath(toolchain.locate(name))

    def rigging(self, testcase: bytes) -> str | None:
        """Return what in this testcase could be used to forge a failure."""
        found = re.search(self.rules.rigging, testcase.decode(errors="replace"))
        return found[0] if found else None

    def testcase_name(self, data: bytes) -> str:
        return self.scripts.testcase

    def launch(self, data: bytes, watch: str | None = None) -> TestcaseLaunch:
        scripts, name = self.scripts, self.testcase_name(data)
        run, files = scripts.run, dict[str, bytes]()
        if self.oracle:
            command, files = self.oracle.launcher(scripts.run, "launch", "tree", name, REPORT, *filter(None, [watch]))
            run = shlex.join(command)
        if self.delivery is Delivery.SCRIPT:
            run += " >/dev/null"  # What a program prints in the normal course of things is no failure.
        return TestcaseLaunch(name, files | {name: data}, scripts.compile, f"exec {scripts.wrapper}{run}")

    def lines_of(self, text: Sequence[str], ran: Set[int], in_functions: Callable[[], Set[int]]) -> FileLines:
        """Return which lines of a file can run, and which did, from the numbers that the language's tools gave."""
        code = {number for number, line in enumerate(text, 1) if not re.match(_NO_CODE, line)} & in_functions()
        return FileLines(code, code & ran)

    @property
    def installed(self) -> Path:
        """The folder into which `ousast install` puts the dependencies."""
        return self.target.folder / "dependencies" / (self.dependencies_folder or self.name)

    @property
    def named_environments(self) -> list[Path]:
        return [(self.target.source / folder).resolve() for folder in self.settings.runner.environment]

    @cached_property
    def environment(self) -> Path | None:
        """The folder of dependencies: one that the settings name, or else the installed one."""
        fitting = [folder for folder in self.named_environments if self._can_use(folder)]
        return next((folder for folder in (*fitting, self.installed) if folder.is_dir()), None)

    @cached_property
    def toolchain(self) -> Toolchain:
        """It raises CannotRun, with the remedy, if a program is missing."""
        programs, folders = self.find_toolchain()
        return Toolchain(programs, (*folders, str(self.environment)) if self.environment else folders)

    @cached_property
    def scripts(self) -> Scripts:
        own, settings = self.own_scripts(), self.settings.runner
        exports = [f"export {name}={shlex.quote(value)}" for name, value in settings.env]
        setup = "\n".join([self._dependencies_line, own.setup, *exports])
        users_build = f"(cd tree && sh -c {shlex.quote(settings.build)}) || exit\n" if settings.build else ""
        return own._replace(setup=setup, build=users_build + own.build)

    def on(self, other: Target) -> Self:
        """Return this language for another version of the tree, with the same scripts, toolchain and dependencies."""
        twin = copy.copy(self)
        twin.scripts, twin.toolchain, twin.target = self.scripts, self.toolchain, other
        return twin

    def job(self, script: str, inputs: Mapping[str, Path], files: Mapping[str, bytes], limits: Limits) -> Job:
        programs, folders = self.toolchain
        return Job(["sh", "-c", f"{self.scripts.setup}\n{script}"], inputs, files, {}, programs, limits, folders)

    def portable(self, job: Job, outputs: Sequence[str], has_worked: Callable[[JobResult], bool]) -> Job:
        """Return one of this language's jobs in a form that a cluster's worker can run too.

        A language with an oracle gets its interpreter and dependencies there. Any other must bring a compiled program.
        """
        if secret_values.among(self.settings.runner.env).names:
            return job  # Its script holds a secret, which must not leave this machine.
        *shell, script = job.command
        return job._replace(
            command=[*shell, script.removeprefix(self._dependencies_line)],
            env={"DEPENDENCIES": str(self.environment or "")},
            portable=Portable(
                self.name, self.scripts.run if self.oracle else "", ("tree", "built"), outputs, has_worked
            ),
        )

    @property
    def _dependencies_line(self) -> str:
        return f"DEPENDENCIES={shlex.quote(str(self.environment or ''))}"

    def _can_use(self, folder: Path) -> bool:
        """A folder that no language recognises serves the languages that cannot recognise their own."""
        owners = [name for name in registry.LANGUAGES if language_class(name)._recognises(folder)]
        return self.name in owners if self.environment_marks or self.dependencies_folder else not owners

    @classmethod
    def _recognises(cls, folder: Path) -> bool:
        return folder.name == cls.dependencies_folder or any((folder / mark).exists() for mark in cls.environment_marks)


def language_class(name: str) -> type[Language]:
    found: type[Language] = registry.load(registry.RUNNERS[name].language)
    return found


def language_named(name: str, target: Target, settings: TargetSettings) -> Language:
    return language_class(name)(target, settings)
