"""Lists the runners, and decides which of them a tree gets. Every probe loads this, so it imports no runner."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ousast.runners.harness import COMMAND, NATIVE
from ousast.settings.table import suggestion
from ousast.settings.target import TargetSettings, load_settings, settings_tables
from ousast.source import tree
from ousast.workspace import Target


class Registration(NamedTuple):
    """Classes are named as MODULE:CLASS below `ousast.runners`, and are imported only when they are used."""

    language: str = ""
    """A subclass of `testcases.language.Language`."""
    fuzzer: str = ""
    """A subclass of `fuzzer.Fuzzer`."""
    endings: tuple[str, ...] = ()
    manifests: tuple[str, ...] = ()
    """The files in the root by which a tree declares itself to be in this language."""


RUNNERS = {
    NATIVE: Registration(fuzzer="native.fuzzer:NativeFuzzer"),
    "python": Registration(
        "python.language:Python", "python.fuzzer:AtherisFuzzer", (".py",), ("pyproject.toml", "setup.py")
    ),
    "node": Registration("node.language:Node", "", (".js", ".cjs", ".mjs"), ("package.json",)),
    "go": Registration("go.language:Go", "go.fuzzer:GoFuzzer", (".go",), ("go.mod",)),
    "rust": Registration("rust:Rust", "", (".rs",), ("Cargo.toml",)),
    "java": Registration("java:Java", "", (".java",), ("pom.xml", "build.gradle", "build.gradle.kts")),
    COMMAND: Registration("command:Command"),
}

LANGUAGES = [name for name, registration in RUNNERS.items() if registration.endings]
"""The runners that are chosen by the endings of files."""

CLEANED_BUILD = "builds/cleaned"
"""This file stands for the builds of C that `clean` has deleted."""

_BY_ENDING = {ending: name for name, registration in RUNNERS.items() for ending in registration.endings}


def load(registered: str) -> Any:
    module, _, name = registered.partition(":")
    return getattr(import_module(f"ousast.runners.{module}"), name)


def chosen_runner(target: Target, settings: TargetSettings) -> str | None:
    """Return the runner that the settings name, if they name one."""
    name = COMMAND if settings.runner.command else settings.runner.language
    if name is not None and name not in (choices := (*LANGUAGES, COMMAND)):
        tables = (table.table("runner") for table in reversed(settings_tables(target)))
        table = next(table for table in tables if "language" in table.values)
        raise table.error("language", f"cannot be `{name}`. {suggestion(name, choices)}")
    return name


def main_runner(target: Target, settings: TargetSettings) -> str:
    """Return the runner that gets a testcase when nothing says which should.

    C and C++ come first. If they are only in tests, they yield to a language that has a manifest and more files.
    """
    if chosen := chosen_runner(target, settings):
        return chosen
    declared = declared_in(target.source)
    tests_count_too = not declared or is_known_as_c(target, settings)
    counts = Counter[str]()
    for path, name in files_of_code(target.source):
        if name == NATIVE and not settings.runner.is_given and (tests_count_too or not tree.is_test(path)):
            return NATIVE
        counts[name] += 1
    native = counts.pop(NATIVE, 0)
    if native and not settings.runner.is_given:
        counts = Counter({name: count for name, count in counts.items() if name in declared and count > native})
    return max(counts, key=lambda name: (name in declared, counts[name]), default=NATIVE)


def runner_for_harness(target: Target, harness: str) -> str:
    """Return the runner that `--harness` means. A name that is no language's is one of the harnesses of C."""
    if harness in LANGUAGES and harness in languages_in(target.source):
        return harness
    settings = load_settings(target)
    main = main_runner(target, settings)
    return NATIVE if not chosen_runner(target, settings) and harness != main and was_built_as_c(target) else main


def language_of_testcases(testcases: Iterable[Path]) -> str | None:
    """Return the language that the names of all these testcases end in, if there is one."""
    languages = {language_of_file(path.name) for path in testcases}
    return languages.pop() if len(languages) == 1 else None


def takes_its_own_scripts(target: Target, language: str) -> bool:
    """Return whether testcases in this language go to its runner, even if that is not the tree's main one.

    To an interpreter that is written in C, scripts are data. So for them any sign that the C is the target prevails.
    """
    settings = load_settings(target)
    if chosen_runner(target, settings):
        return False
    counts = Counter(name for path, name in files_of_code(target.source) if not tree.is_test(path))
    if not counts[NATIVE] or not counts[language]:
        return counts[language] > 0
    if load(RUNNERS[language].language)(target, settings).is_buildable:
        return True
    is_a_package = language in declared_in(target.source) and counts[language] > counts[NATIVE]
    return is_a_package and not is_known_as_c(target, settings)


def is_known_as_c(target: Target, settings: TargetSettings) -> bool:
    """Return whether the settings say how to build or run C, or the tree has been built as C in this workspace."""
    return bool(settings.build or settings.run) or was_built_as_c(target)


def was_built_as_c(target: Target) -> bool:
    return any(target.folder.glob("builds/*/manifest.json")) or (target.folder / CLEANED_BUILD).exists()


def languages_in(source: Path) -> list[str]:
    """Return the tree's languages other than C and C++, the most used first."""
    counts = Counter(name for _, name in files_of_code(source) if name != NATIVE)
    return [name for name, _ in counts.most_common()]


def language_of_file(path: str) -> str | None:
    return _BY_ENDING.get(os.path.splitext(path)[1])


def is_input_of(language: str, path: str) -> bool:
    """Return whether the file is this language's code, or one of its manifests or their lock files."""
    stems = {manifest.partition(".")[0] for manifest in RUNNERS[language].manifests}
    return language_of_file(path) == language or os.path.basename(path).partition(".")[0] in stems


def declared_in(source: Path) -> set[str]:
    """Return the languages that have a manifest in the tree's root."""
    return {name for name in LANGUAGES if any((source / file).exists() for file in RUNNERS[name].manifests)}


def files_of_code(source: Path) -> Iterator[tuple[str, str]]:
    """Yield each source file with the name of its runner. Vendored C is skipped."""
    for path, _ in tree.walk(source, skips=is_left_out):
        if language := language_of_file(path):
            yield path, language
        elif path.endswith(tree.SOURCES + tree.HEADERS) and not tree.is_vendored(path):
            yield path, NATIVE


def is_left_out(folder: os.DirEntry[str]) -> bool:
    """Return whether a folder holds installed packages, or what a compiler left."""
    marks = ("pyvenv.cfg", "CACHEDIR.TAG")
    return folder.name in ("node_modules", "__pycache__") or any(os.path.exists(f"{folder.path}/{m}") for m in marks)
