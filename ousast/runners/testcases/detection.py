"""Which runner a tree gets. Every probe of C asks too, so this stays light."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ousast.settings.target import Language, TargetSettings, load_settings
from ousast.source import tree
from ousast.workspace import Target

CLEANED_BUILD = "builds/cleaned"
"""Stands for the builds that `clean` has deleted."""

_ENDINGS = {
    ".py": Language.PYTHON,
    **dict.fromkeys((".js", ".cjs", ".mjs"), Language.NODE),
    ".go": Language.GO,
    ".rs": Language.RUST,
    ".java": Language.JAVA,
}
_MANIFESTS = {
    Language.PYTHON: ("pyproject.toml", "setup.py"),
    Language.NODE: ("package.json",),
    Language.GO: ("go.mod",),
    Language.RUST: ("Cargo.toml",),
    Language.JAVA: ("pom.xml", "build.gradle", "build.gradle.kts"),
}


def language_for(target: Target, settings: TargetSettings) -> Language | None:
    """None for C and C++. Those in tests alone yield to a language that has both a manifest and more files."""
    if settings.runner.language:
        return settings.runner.language
    declared = _declared_in(target.source)
    is_settled = not declared or is_known_as_c(target, settings)
    counts = Counter[Language | None]()
    for path, language in _files_of_code(target.source):
        if not language and not settings.runner.is_given and (is_settled or not tree.is_test(path)):
            return None
        counts[language] += 1
    native = 0 if settings.runner.is_given else counts[None]
    rivals = [one for one in counts if one and (not native or (one in declared and counts[one] > native))]
    return max(rivals, key=lambda one: (one in declared, counts[one]), default=None)


def language_of_scripts(target: Target, testcases: Iterable[Path]) -> Language | None:
    """The runner for scripts in the language of a package that has a little C too, such as an extension.

    To an interpreter that is written in C they are data, so whatever speaks for the C prevails.
    """
    written_in = {language_of_file(path.name) for path in testcases}
    if len(written_in) != 1 or not (language := written_in.pop()) or language not in _declared_in(target.source):
        return None
    settings = load_settings(target)
    if settings.runner.is_given or is_known_as_c(target, settings):
        return None
    counts = Counter(one for path, one in _files_of_code(target.source) if not tree.is_test(path))
    return language if counts[language] > counts[None] > 0 else None


def is_known_as_c(target: Target, settings: TargetSettings) -> bool:
    """Its settings say how to build or run C, or it has been built as C in this workspace."""
    return bool(settings.build or settings.run) or was_built_as_c(target)


def was_built_as_c(target: Target) -> bool:
    return any(target.folder.glob("builds/*/manifest.json")) or (target.folder / CLEANED_BUILD).exists()


def languages_in(source: Path) -> list[Language]:
    """The most used first."""
    counts = Counter(language for _, language in _files_of_code(source) if language)
    return [language for language, _ in counts.most_common()]


def language_of_file(path: str) -> Language | None:
    return _ENDINGS.get(os.path.splitext(path)[1])


def is_left_out(folder: os.DirEntry[str]) -> bool:
    """Installed packages, and what a compiler left."""
    marks = ("pyvenv.cfg", "CACHEDIR.TAG")
    return folder.name in ("node_modules", "__pycache__") or any(os.path.exists(f"{folder.path}/{m}") for m in marks)


def _declared_in(source: Path) -> set[Language]:
    return {language for language, names in _MANIFESTS.items() if any((source / name).exists() for name in names)}


def _files_of_code(source: Path) -> Iterator[tuple[str, Language | None]]:
    for path, _ in tree.walk(source, skips=is_left_out):
        language = language_of_file(path)
        if language or (path.endswith(tree.SOURCES + tree.HEADERS) and not tree.is_vendored(path)):
            yield path, language
