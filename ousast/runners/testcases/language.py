"""Defines what ousast has to know about a language in order to run testcases in it, mostly as shell scripts.

The same scripts run in a probe and when a finding is reproduced. Their working folder is also $HOME. In it, `tree` is
the source and `built` is the build's output, and both are read-only after the build. A build may find the previous
build's output in `earlier`. $DEPENDENCIES is the folder of the tree's dependencies, if there is one.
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
"""The name of the program that a language's `compile` script must make from a testcase."""
REPORT = "report.json"
"""The file to which the injection check inside a Python or Node testcase's process writes its report."""

_NO_CODE = r"\s*($|//|/\*|\*(/|\s|$))"


class Scripts(NamedTuple):
    testcase: str
    """The name of the testcase's file."""
    run: str
    """The command that runs a testcase.

    For Python and Node it is only the interpreter, and arguments are added later.
    """
    setup: str = ""
    """Shell code that runs before each of the other scripts, for example to set environment variables."""
    build: str = ""
    compile: str = ""
    """The shell script that compiles one testcase. It is empty if the language needs none."""
    wrapper: str = ""
    """A command prefix for `run`, such as `env NAME=value `."""
    compiled_ahead: tuple[str, ...] = ()
    """The suffixes of the files that `build` compiles. After such a file is edited, the tree has to be built again."""


class Toolchain(NamedTuple):
    programs: tuple[str, ...]
    """The paths of the toolchain's programs. The first is the language's main tool, such as its interpreter."""
    folders: tuple[str, ...] = ()
    """Extra folders that the programs must be able to read in the sandbox, beyond the usual ones of their installation.
    """


class TestcaseLaunch(NamedTuple):
    """The files and the scripts that run one testcase."""

    testcase: str
    files: dict[str, bytes]
    compile: str
    run: str


class Language(ABC):
    """Knows how to build one target and run testcases in one language. Creating an instance starts no process."""

    name: ClassVar[str]
    rules: FailureRules
    programs: ClassVar[tuple[str, ...]] = ()
    """The names of the programs that this language needs, such as its compiler."""
    oracle: ClassVar[Oracle | None] = None
    delivery: ClassVar[Delivery] = Delivery.SCRIPT
    testcase_description: str
    """Text for an agent's prompt that completes the sentence "A testcase is ..."."""
    takes_text: ClassVar[str] = ""
    """A regular expression for the parameter types that carry bytes or text. It is empty if any parameter might."""
    syntax_check: ClassVar[str] = ""
    """A command that fails if a file does not parse, for a language whose build would not notice."""
    environment_marks: ClassVar[tuple[str, ...]] = ()
    """Relative paths that identify a folder of dependencies as this language's, such as `pyvenv.cfg`. One is enough."""
    dependencies_folder: ClassVar[str] = ""
    """The name that the folder of dependencies must have, if it matters."""

    def __init__(self, target: Target, settings: TargetSettings) -> None:
        self.target = target
        self.settings = settings

    @abstractmethod
    def own_scripts(self) -> Scripts:
        """Return this language's shell scripts, before the user's `env` and `build` settings are added to them."""

    @staticmethod
    @abstractmethod
    def read_traceback(text: str) -> Traceback | None:
        """Parse the traceback in a program's output, or return None if there is none. The text is untrusted."""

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
        """Download the tree's dependencies into the folder `draft`, and return those that were skipped.

        Return None if ousast cannot download dependencies for this language.
        """
        return None

    def find_toolchain(self) -> Toolchain:
        if packages := toolchain.missing_packages(*self.programs):
            raise CannotRun(f"The {self.name} runner lacks its toolchain. {toolchain.remedy(packages)}")
        return Toolchain(tuple(map(self.real_program, self.programs)))

    @staticmethod
    def real_program(name: str) -> str:
        """Return a program's path with links resolved, since a version manager's link cannot work in the sandbox.

        GCC's path is left unresolved, so that it is still called `gcc`.
        """
        return toolchain.locate(name) if name == "gcc" else os.path.realpath(toolchain.locate(name))

    def rigging(self, testcase: bytes) -> str | None:
        """Return the first piece of a testcase's text that could be used to fake a crash, or None."""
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
        """Return which lines of a file can run, and which of those did.

        `ran` has the line numbers that the language's coverage tool reported. Only code inside functions counts.
        """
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
        """The folder of the tree's dependencies: one named in the settings, or else that of `ousast install`."""
        fitting = [folder for folder in self.named_environments if self._can_use(folder)]
        return next((folder for folder in (*fitting, self.installed) if folder.is_dir()), None)

    @cached_property
    def toolchain(self) -> Toolchain:
        """The programs and folders that this language's jobs need. A missing program raises CannotRun, with advice."""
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
        """Return a copy of this object for another version of the tree.

        It keeps the scripts, tools and dependencies.
        """
        twin = copy.copy(self)
        twin.scripts, twin.toolchain, twin.target = self.scripts, self.toolchain, other
        return twin

    def job(self, script: str, inputs: Mapping[str, Path], files: Mapping[str, bytes], limits: Limits) -> Job:
        programs, folders = self.toolchain
        return Job(["sh", "-c", f"{self.scripts.setup}\n{script}"], inputs, files, {}, programs, limits, folders)

    def portable(self, job: Job, outputs: Sequence[str], has_worked: Callable[[JobResult], bool]) -> Job:
        """Return the job in a form that a cluster's worker can run too, unless its environment holds a secret.

        For Python and Node, the worker is provided with an interpreter and the dependencies. A job in any other
        language must bring a compiled program.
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
        """Return whether this language should use a folder of dependencies that the user named.

        Python and Node use only folders that they recognise as theirs. Other languages use any that neither recognises.
        """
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
