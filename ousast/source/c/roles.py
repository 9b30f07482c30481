"""Decides which C and C++ files are tests or examples.

A file that is named like one counts as one, unless the product's own code uses it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ousast.source import access, tree
from ousast.source.facts import DRIVER_ENTRY
from ousast.storage import Database

_FRAMEWORK = re.compile(
    r"(gtest|gmock|catch2|doctest|boost/test|cppunit|CppUTest|CUnit|criterion|benchmark|QtTest)/.*"
    r"|(.*/)?(catch\.hpp|doctest\.h|cmocka\.h|QtTest)"
)
_FRAMEWORK_UNLESS_SHIPPED = ("check.h", "unity.h")
"""These headers belong to test frameworks, unless the product has a header of its own with the same name."""
_STAND_IN = re.compile(r"(?i)mock|stub|fake")
_DIRECTIVE = re.compile(r'\s*#\s*(if|endif|include)\w*\s*["<]?([^">\s]*)')
_EXPORTS = """
    SELECT path, name, short, kind FROM symbols JOIN files ON files.id = file
    WHERE kind = 'type' OR (kind = 'function' AND NOT static)
"""
_PROGRAMS = "SELECT path FROM symbols JOIN files ON files.id = file WHERE short IN ('main', ?)"
_DECLARED = "SELECT path, name FROM declared JOIN files ON id = file"


def mark_tests(database: Database, root: Path) -> None:
    """Record in the index, for every C and C++ file, whether it is a test or an example."""
    marked = {os.fsdecode(path): bool(test) for path, test in database.rows("SELECT path, test FROM files")}
    tests = _Uses(database, root, list(marked)).tests()
    wrong = [(path in tests, os.fsencode(path)) for path, test in marked.items() if test != (path in tests)]
    database.many("UPDATE files SET test = ? WHERE path = ?", wrong)


class _Uses:
    """Finds the test files from what all files include, declare and define."""

    def __init__(self, database: Database, root: Path, paths: list[str]) -> None:
        self._database = database
        self._root = root
        self._paths = paths
        self._by_basename: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_basename[os.path.basename(path)].append(path)
        rows = database.rows("SELECT path, name FROM includes JOIN files ON id = file")
        self._includes = [(os.fsdecode(path), os.fsdecode(name)) for path, name in rows]

    def tests(self) -> set[str]:
        named = set(filter(tree.is_test, self._paths))
        with_framework = {
            path for path, name in self._includes if self._is_framework(name) and self._always_includes(path, name)
        }
        tests = named | with_framework
        # A file that is named like a test and uses a framework is a test, whatever else it offers.
        doubtful = {path for path in tests - self._using_a_framework(named) if not _STAND_IN.search(path)}
        features = doubtful & self._features(named - with_framework)
        tests, doubtful = tests - features, doubtful - features
        while doubtful and (needed := doubtful & {*self._included_by_product(tests), *self._bodies_for_product(tests)}):
            tests -= needed
            doubtful -= needed
        return tests

    def _features(self, named: set[str]) -> set[str]:
        """Return the files that are part of the product although their folder, such as src/doc, suggests otherwise.

        A folder that holds a `main` function or a fuzz driver does not qualify.
        """
        programs = self._database.rows(_PROGRAMS, DRIVER_ENTRY)
        with_programs = {os.path.dirname(os.fsdecode(path)) for (path,) in programs}
        return {
            path
            for path in named
            if path.partition("/")[0] in tree.SOURCE_FOLDERS and os.path.dirname(path) not in with_programs
            if not (tree.is_in_test_folder(path) or tree.is_test(os.path.basename(path)))
        }

    def _using_a_framework(self, paths: set[str]) -> set[str]:
        """Return those of the files that include a test framework, directly or through another of these files."""
        includes = [(path, name) for path, name in self._includes if path in paths]
        found, fresh = set[str](), {path for path, name in includes if self._is_framework(name)}
        while fresh:
            found |= fresh
            names = set(map(os.path.basename, fresh))
            fresh = {path for path, name in includes if os.path.basename(name) in names} - found
        return found

    def _is_framework(self, header: str) -> bool:
        if header in _FRAMEWORK_UNLESS_SHIPPED:
            return all(tree.is_test(path) or tree.is_vendored(path) for path in self._by_basename[header])
        return _FRAMEWORK.fullmatch(header) is not None

    def _always_includes(self, path: str, header: str) -> bool:
        """Return whether the file includes the header outside every #if.

        Product code that includes a test framework only inside an #if is still product code.
        """
        depth = 0
        for directive in filter(None, map(_DIRECTIVE.match, access.own_lines(self._root, path))):
            if directive[1] != "include":
                depth += 1 if directive[1] == "if" else -1
            elif directive[2] == header and depth == 0:
                return True
        return False

    def _included_by_product(self, tests: set[str]) -> Iterator[str]:
        for includer, name in self._includes:
            if includer not in tests:
                beside = os.path.normpath(os.path.join(os.path.dirname(includer), name))
                namesakes = self._by_basename[os.path.basename(name)]
                matches = [path for path in namesakes if path == beside or f"/{path}".endswith(f"/{name}")]
                if beside in matches:
                    yield beside
                elif len(matches) == 1 and matches[0] in tests and not os.path.exists(f"/usr/include/{name}"):
                    yield matches[0]

    def _bodies_for_product(self, tests: set[str]) -> Iterator[str]:
        """Yield each file that has the only definition of a function declared in a non-test header."""
        declared = {name for path, name in self._database.rows(_DECLARED) if os.fsdecode(path) not in tests}
        defined_in: dict[str, set[str]] = defaultdict(set)
        types_of_tests, programs = set(), set()
        for stored_path, name, short, kind in self._database.rows(_EXPORTS):
            path = os.fsdecode(stored_path)
            if kind == "type" and path in tests:
                types_of_tests.add(short)
            elif name == "main":
                programs.add(path)
            elif kind == "function" and short in declared:
                defined_in[name].add(path)
        for name, paths in defined_in.items():
            # A test's own class may override a method that the product declares.
            if len(paths) == 1 and types_of_tests.isdisjoint(name.split("::")[:-1]):
                yield from paths - programs
