"""Decides which files outside C and C++ are tests or tools.

A file that is named like one counts as one, unless the product's own code uses it.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ousast.source import access, tree
from ousast.source.polyglot.files import BESIDE_THE_PRODUCT, MANIFESTS, is_product, language_of
from ousast.source.polyglot.imports import ImportLayout
from ousast.storage import Database

_FRAMEWORK = re.compile(
    r"(?i)(pytest|unittest|doctest|nose2?|hypothesis|django\.test|testing|node:test|jest|@jest|vitest|mocha|chai|ava|tape?"
    r"|supertest|@playwright|rspec|minitest|test/unit|org\.(junit|testng)|kotlin\.test|PHPUnit|NUnit|Xunit)([./\\].*)?"
)
_IMPORTS = "SELECT path, json_extract(facts, '$[3]') FROM flows JOIN modules ON id = file"
_HOLDS_TESTS = """
    SELECT path FROM modules WHERE id IN (
        SELECT file FROM definitions WHERE kind = 'function' AND short LIKE 'test%'
        UNION SELECT file FROM mentions WHERE name IN ('describe', 'it', 'test')
    )
"""
_ENTRY_POINT = re.compile(r"([\w.]+):\w")

Imports = Mapping[str, list[tuple[str, str]]]
"""For each file, the modules that it imports, each with the name that it takes from there."""


def mark_tests(database: Database, root: Path) -> None:
    """Record in the index, for every file outside C and C++, whether it is a test or a tool."""
    marked = {os.fsdecode(path): bool(test) for path, test in database.rows("SELECT path, test FROM modules")}
    suspects = {path for path in marked if not is_product(path)}
    tests = suspects and suspects - _used_as_product(database, root, set(marked), suspects)
    wrong = [(path in tests, os.fsencode(path)) for path, test in marked.items() if test != (path in tests)]
    database.many("UPDATE modules SET test = ? WHERE path = ?", wrong)


def _used_as_product(database: Database, root: Path, paths: set[str], suspects: set[str]) -> set[str]:
    imports = {os.fsdecode(path): list(json.loads(named).values()) for path, named in database.rows(_IMPORTS)}
    with_framework = {path for path in suspects if any(_FRAMEWORK.fullmatch(module) for module, _ in imports[path])}
    doubtful = suspects - with_framework
    holding_tests = {os.fsdecode(path) for (path,) in database.rows(_HOLDS_TESTS)}
    product, layout = paths - suspects, ImportLayout(paths)
    used = doubtful & set(_entry_points(root, layout))
    used |= {path for path in doubtful - holding_tests if _lies_within_product(path, product)}
    if not (product or used or database.row("SELECT 1 FROM files WHERE NOT test")):
        # The tree has no other code.
        used = {path for path in doubtful - holding_tests if not tree.is_in_test_folder(path)}
    importers = product | used
    while importers := (doubtful - used) & set(_imported_by(importers, imports, layout)):
        used |= importers
    return used


def _lies_within_product(path: str, product: set[str]) -> bool:
    """Return whether a file in a folder such as `docs` is inside the product's source, and so may be a feature."""
    if tree.is_in_test_folder(path) or re.search(BESIDE_THE_PRODUCT, path) or path.endswith("_test.go"):
        return False
    folders = (folder for folder in Path(path).parents[:-1] if not tree.is_test(f"{folder}/"))
    return any(folder.name in tree.SOURCE_FOLDERS or f"{folder}/__init__.py" in product for folder in folders)


def _imported_by(importers: set[str], imports: Imports, layout: ImportLayout) -> Iterator[str]:
    for importer in importers:
        for module, name in imports[importer]:
            words = {*re.split(r"[^\w-]+", module), name}
            for path in layout.files(importer, module, [name]):
                # `import redis` does not mean examples/redis.py, and a folder of Go comes without its tests.
                folder = os.path.dirname(path)
                is_meant = module.startswith(".") or folder == os.path.dirname(importer) or Path(folder).name in words
                if is_meant and not path.endswith("_test.go"):
                    yield path


def _entry_points(root: Path, layout: ImportLayout) -> Iterator[str]:
    """Yield the files that a manifest such as package.json names as the package's commands or entry points."""
    for manifest in MANIFESTS:
        text = "\n".join(access.own_lines(root, manifest))
        if manifest != "package.json":
            yield from (path for name in _ENTRY_POINT.findall(text) for path in layout.files("setup.py", name, []))
            continue
        for offer in re.findall(r'"(?:main|module|bin|exports|start)"\s*:\s*("[^"]*"|\{[^}]*\})', text):
            yield from (os.path.normpath(word) for word in re.findall(r"[\w./-]+", offer) if language_of(word))
