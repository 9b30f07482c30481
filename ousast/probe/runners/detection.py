"""Which runner a tree gets. Every probe of C asks too, so this stays light."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ousast.probe.recipe import Language, Recipe
from ousast.source import tree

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


def language_for(source: Path, recipe: Recipe) -> Language | None:
    """None for C and C++, which yield only to a language that has both a manifest and more files."""
    if recipe.runner.language:
        return recipe.runner.language
    declared = {language for language, names in _MANIFESTS.items() if any((source / name).exists() for name in names)}
    counts = Counter[Language | None]()
    for language in _languages_of_files(source):
        if not language and not recipe.runner.is_given and (recipe.build or recipe.run or not declared):
            return None
        counts[language] += 1
    native = 0 if recipe.runner.is_given else counts[None]
    rivals = [one for one in counts if one and (not native or (one in declared and counts[one] > native))]
    return max(rivals, key=lambda one: (one in declared, counts[one]), default=None)


def languages_in(source: Path) -> list[Language]:
    """The most used first."""
    return [language for language, _ in Counter(_languages_of_files(source)).most_common() if language]


def language_of_file(path: str) -> Language | None:
    return _ENDINGS.get(os.path.splitext(path)[1])


def is_left_out(folder: os.DirEntry[str]) -> bool:
    """Installed packages, and what a compiler left."""
    marks = ("pyvenv.cfg", "CACHEDIR.TAG")
    return folder.name in ("node_modules", "__pycache__") or any(os.path.exists(f"{folder.path}/{m}") for m in marks)


def _languages_of_files(source: Path) -> Iterator[Language | None]:
    for path, _ in tree.walk(source, skips=is_left_out):
        language = language_of_file(path)
        if language or (path.endswith(tree.SOURCES + tree.HEADERS) and not tree.is_vendored(path)):
            yield language
