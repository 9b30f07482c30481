"""Finds the programs that a tree's build makes only for itself: generators of source code, and test programs."""

import os
import re
from pathlib import Path

from ousast.source import access, tree
from ousast.source.index import Index

_BUILD_FILE = re.compile(r"(^|/)(CMakeLists\.txt|(GNU)?[Mm]akefile(\.am|\.in)?)$")
_C_FILE = r"\S+\.(?:c|cc|cpp|h|hpp|inc)\b"
_GENERATING = re.compile(
    rf"(?m)^(?:\S+ +)*?{_C_FILE}[^:=\n]*:[^=\n]*\n((?:\t.*\n)+)"
    rf"|(?i:add_custom_command)\s*\(\s*OUTPUT\s+{_C_FILE}([^)]*)"
)
_RUN = re.compile(r"(?m)(?:\./|COMMAND\s+|TARGET_FILE:|^\t@?(?:\S*/)?)([\w+-]+)")
_NOT_INSTALLED = re.compile(r"(?m)^(?:check|noinst)_PROGRAMS\s*\+?=(.*)")
_TESTING = re.compile(r"(?m)^(?:test|check)s?\s*:(.*\n(?:\t.*\n)*)|^TESTS\s*\+?=(.*)|(?i:add_test)\s*\(([^)]*)")
_NAMED_LIKE_A_TEST = re.compile(r"(?i)test")
_INSTALLED = re.compile(r"(?m)^s?bin_(?:PROGRAMS|SCRIPTS)\s*\+?=.*|^install\b.*\n(?:\t.*\n)*|(?i:install)\s*\([^)]*")


def unshipped_programs(root: Path, index: Index) -> set[str]:
    """Return the files of those programs, unless the tree has no other code."""
    files = [file for file in index.files() if not (file.test or file.vendored)]
    if not any(file.language == "c" for file in files):
        return set()
    build_files = (path for path, _ in tree.walk(root) if _BUILD_FILE.search(path))
    text = "\n".join(line for path in build_files for line in access.own_lines(root, path)).replace("\\\n", " ") + "\n"
    installed = _words(*_INSTALLED.findall(text))
    recipes = "\n".join(settings for recipes in _GENERATING.findall(text) for settings in recipes)
    generators, scripts = set(_RUN.findall(recipes)) - installed, _words(recipes) - installed
    not_installed = _words(*_NOT_INSTALLED.findall(text)) - installed
    # The tests run the product's own program too, so for a test program its name must agree.
    tested = _words(*(part for parts in _TESTING.findall(text) for part in parts)) - installed
    not_installed |= set(filter(_NAMED_LIKE_A_TEST.search, tested))
    found = {file.path for file in files if file.language != "c" and os.path.basename(file.path) in scripts}
    for main in index.definitions("main"):
        name = Path(main.file).stem
        # A product may generate some of its own source. A mere tool stands alone.
        is_generator = name in generators and all(one.file == main.file for one in index.callees(main))
        if main.file.endswith(tree.SOURCES) and (is_generator or name in not_installed):
            found.add(main.file)
    has_other_code = any(file.path not in found and not file.path.endswith(tree.HEADERS) for file in files)
    return found if has_other_code else set()


def _words(*texts: str) -> set[str]:
    return set(re.findall(r"[\w.+-]+", " ".join(texts)))
