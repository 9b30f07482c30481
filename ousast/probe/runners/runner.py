"""A runner: the scripts of a language or of the user, with the toolchain and the dependencies that they may see."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from ousast.errors import CannotRun
from ousast.probe.recipe import Language, Recipe, load_recipe
from ousast.probe.runners.detection import language_for, languages_in
from ousast.probe.runners.scripts import PYTHON_WITH_EXTENSIONS, SCRIPTS, Scripts
from ousast.probe.runners.toolchains import Toolchain, real_program, toolchain_of
from ousast.sandbox.job import Job, Limits
from ousast.source import access
from ousast.workspace import Target


class Runner(NamedTuple):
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


def runner_for(target: Target, language: str | None = None) -> Runner | None:
    """The runner of that language, or else the tree's own. None for a tree of C or C++. It starts no process."""
    recipe = load_recipe(target)
    chosen = Language(language) if language else language_for(target, recipe)
    if not chosen:
        return None
    try:
        return _custom(target, recipe) if chosen is Language.CUSTOM else _detected(target, recipe, chosen)
    except CannotRun as error:
        return Runner(chosen, Scripts("", ""), Toolchain(()), str(error))


def installed(target: Target, language: Language) -> Path:
    """Where `ousast install` puts a language's dependencies."""
    return target.folder / "dependencies" / ("node_modules" if language is Language.NODE else language)


def _detected(target: Target, recipe: Recipe, language: Language) -> Runner:
    environment, scripts = _environment(target, recipe, language), SCRIPTS[language]
    programs, folders = toolchain_of(language, environment)
    if language is Language.PYTHON and any(
        "ext_modules" in line for line in access.own_lines(target.source, "setup.py")
    ):
        scripts = PYTHON_WITH_EXTENSIONS
    setup = [f"DEPENDENCIES={shlex.quote(str(environment or ''))}", scripts.setup, *_exports(recipe)]
    build = scripts.build if recipe.runner.command else f"{_own_build(recipe)}\n{scripts.build}"
    toolchain = Toolchain(programs, (*folders, *map(str, filter(None, [environment]))))
    is_compiled_ahead = language in (Language.RUST, Language.JAVA) or scripts is PYTHON_WITH_EXTENSIONS
    rebuild = scripts.build if is_compiled_ahead else ""
    return Runner(language, scripts._replace(setup="\n".join(setup), build=build, rebuild=rebuild), toolchain)


def _custom(target: Target, recipe: Recipe) -> Runner:
    """The user's command may start any of the tree's languages, so it is given what each of them would get."""
    if not (command := recipe.runner.command):
        raise CannotRun(f"Set `command` under [runner] in {target.settings_file}.")
    others: list[Runner] = []
    for language in languages_in(target.source):
        with suppress(CannotRun):
            others.append(_detected(target, recipe, language))
    named = [str((target.source / folder).resolve()) for folder in recipe.runner.environment]
    programs = [program for other in others for program in other.toolchain.programs]
    if "/" not in command[0] and not any(Path(one).with_name(command[0]).exists() for one in programs):
        programs.append(real_program(command[0]))
    folders = dict.fromkeys([*named, *(folder for other in others for folder in other.toolchain.folders)])
    words = ('"$HOME/input"'.join(shlex.quote(part) if part else "" for part in word.split("{}")) for word in command)
    run = " ".join(word or "''" for word in words) + ("" if "{}" in "".join(command) else ' <"$HOME/input"')
    setup = "\n".join([*(other.scripts.setup for other in others), *_exports(recipe)])
    scripts = Scripts("input", f"env -C tree {run}", setup, _own_build(recipe))
    return Runner(Language.CUSTOM, scripts, Toolchain(tuple(programs), tuple(folders)))


def _own_build(recipe: Recipe) -> str:
    return f"(cd tree && sh -c {shlex.quote(recipe.runner.build)}) || exit" if recipe.runner.build else ""


def _exports(recipe: Recipe) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in recipe.runner.env]


def _environment(target: Target, recipe: Recipe, language: Language) -> Path | None:
    named = ((target.source / folder).resolve() for folder in recipe.runner.environment)
    fitting = [folder for folder in named if language in _served_by(folder)]
    return next((folder for folder in (*fitting, installed(target, language)) if folder.is_dir()), None)


def _served_by(environment: Path) -> tuple[Language, ...]:
    if (environment / "pyvenv.cfg").exists() or (environment / "bin/python3").exists():
        return (Language.PYTHON,)
    return (Language.NODE,) if environment.name == "node_modules" else (Language.GO, Language.RUST, Language.JAVA)
