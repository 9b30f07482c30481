"""A runner: the scripts of a language or of the user, with the toolchain and the dependencies that they may see."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from ousast.errors import CannotRun
from ousast.runners.testcases.detection import language_for, languages_in
from ousast.runners.testcases.scripts import PYTHON_WITH_EXTENSIONS, SCRIPTS, Scripts
from ousast.runners.testcases.toolchains import Toolchain, real_program, toolchain_of
from ousast.sandbox.job import Job, Limits
from ousast.settings.target import Language, TargetSettings, load_settings
from ousast.source import access
from ousast.workspace import Target


class RunnerSetup(NamedTuple):
    language: Language
    scripts: Scripts
    toolchain: Toolchain
    missing: str | None = None
    """Why it cannot run here, and what to do about it."""

    @property
    def has_oracles(self) -> bool:
        return self.language in (Language.PYTHON, Language.NODE)

    @property
    def oracles(self) -> Literal["python", "node"]:
        """The language of its launcher, if it has oracles."""
        return "python" if self.language is Language.PYTHON else "node"

    def job(self, script: str, inputs: Mapping[str, Path], files: Mapping[str, bytes], limits: Limits) -> Job:
        command = ["sh", "-c", f"{self.scripts.setup}\n{script}"]
        return Job(command, inputs, files, {}, self.toolchain.programs, limits, self.toolchain.folders)


def setup_for(target: Target, language: str | None = None) -> RunnerSetup | None:
    """The runner of that language, or else the tree's own. None for a tree of C or C++. It starts no process."""
    settings = load_settings(target)
    chosen = Language(language) if language else language_for(target, settings)
    if not chosen:
        return None
    try:
        return _custom(target, settings) if chosen is Language.CUSTOM else _detected(target, settings, chosen)
    except CannotRun as error:
        return RunnerSetup(chosen, Scripts("", ""), Toolchain(()), str(error))


def installed(target: Target, language: Language) -> Path:
    """Where `ousast install` puts a language's dependencies."""
    return target.folder / "dependencies" / ("node_modules" if language is Language.NODE else language)


def _detected(target: Target, settings: TargetSettings, language: Language) -> RunnerSetup:
    environment, scripts = _environment(target, settings, language), SCRIPTS[language]
    programs, folders = toolchain_of(language, environment)
    if language is Language.PYTHON and any(
        "ext_modules" in line for line in access.own_lines(target.source, "setup.py")
    ):
        scripts = PYTHON_WITH_EXTENSIONS
    setup = [f"DEPENDENCIES={shlex.quote(str(environment or ''))}", scripts.setup, *_exports(settings)]
    build = scripts.build if settings.runner.command else f"{_own_build(settings)}\n{scripts.build}"
    toolchain = Toolchain(programs, (*folders, *map(str, filter(None, [environment]))))
    is_compiled_ahead = language in (Language.RUST, Language.JAVA) or scripts is PYTHON_WITH_EXTENSIONS
    rebuild = scripts.build if is_compiled_ahead else ""
    return RunnerSetup(language, scripts._replace(setup="\n".join(setup), build=build, rebuild=rebuild), toolchain)


def _custom(target: Target, settings: TargetSettings) -> RunnerSetup:
    """The user's command may start any of the tree's languages, so it is given what each of them would get."""
    if not (command := settings.runner.command):
        raise CannotRun(f"Set `command` under [runner] in {target.settings_file}.")
    others: list[RunnerSetup] = []
    for language in languages_in(target.source):
        with suppress(CannotRun):
            others.append(_detected(target, settings, language))
    named = [str((target.source / folder).resolve()) for folder in settings.runner.environment]
    programs = [program for other in others for program in other.toolchain.programs]
    if "/" not in command[0] and not any(Path(one).with_name(command[0]).exists() for one in programs):
        programs.append(real_program(command[0]))
    folders = dict.fromkeys([*named, *(folder for other in others for folder in other.toolchain.folders)])
    words = ('"$HOME/input"'.join(shlex.quote(part) if part else "" for part in word.split("{}")) for word in command)
    run = " ".join(word or "''" for word in words) + ("" if "{}" in "".join(command) else ' <"$HOME/input"')
    setup = "\n".join([*(other.scripts.setup for other in others), *_exports(settings)])
    scripts = Scripts("input", f"env -C tree {run}", setup, _own_build(settings))
    return RunnerSetup(Language.CUSTOM, scripts, Toolchain(tuple(programs), tuple(folders)))


def _own_build(settings: TargetSettings) -> str:
    return f"(cd tree && sh -c {shlex.quote(settings.runner.build)}) || exit" if settings.runner.build else ""


def _exports(settings: TargetSettings) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in settings.runner.env]


def _environment(target: Target, settings: TargetSettings, language: Language) -> Path | None:
    named = ((target.source / folder).resolve() for folder in settings.runner.environment)
    fitting = [folder for folder in named if language in _served_by(folder)]
    return next((folder for folder in (*fitting, installed(target, language)) if folder.is_dir()), None)


def _served_by(environment: Path) -> tuple[Language, ...]:
    if (environment / "pyvenv.cfg").exists() or (environment / "bin/python3").exists():
        return (Language.PYTHON,)
    return (Language.NODE,) if environment.name == "node_modules" else (Language.GO, Language.RUST, Language.JAVA)
