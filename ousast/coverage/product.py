"""Sorts a tree's files into product code, product code that cannot be read, and the rest, such as tests."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ousast.settings.target import TargetSettings
from ousast.source import access, tree
from ousast.source.c.masking import mask
from ousast.source.facts import File, Function
from ousast.source.index import Index
from ousast.source.polyglot.files import MANIFESTS, NOT_WRITTEN_HERE, has_parser, holds_code, is_foreign, is_product
from ousast.source.polyglot.rules import rules_of
from ousast.source.repository.ignoring import Ignored
from ousast.workspace import Target

NATIVE = "C/C++"
"""The one language name that C and C++ files share in coverage figures."""

TESTS = "tests, examples and tools"
_VENDORED, _EXCLUDED = "installed, vendored or generated", "excluded"
_IGNORED = "ignored by git"
_COPY_IT = "Copy the code into the tree, or audit it where it lies."
_UNKNOWN_LANGUAGE = re.compile(
    r"\.(m|mm|swift|scala|groovy|clj|dart|exs?|erl|hs|ml|fs|vb|zig|nim|d|f90|f|pas|adb|cu|lua|p[lm]|tcl|r|jl|vue|svelte)$"
)
_SHEBANG = re.compile(rb"#!.*\b(python|node|php|ruby)")
_CONDITIONAL = re.compile(rb"\s*#\s*(if|el|endif)")
_BLANK_OR_COMMENT = re.compile(rb"\s*($|#|//|/\*|\*/|\* |\*$)")

# These read the rules of Make, Automake and CMake.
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


class Unread(NamedTuple):
    """Why a file or folder of product code could not be read."""

    reason: str
    """The end of a sentence that starts with the file's name."""
    remedy: str = ""


class ProductFile(NamedTuple):
    path: str
    language: str
    functions: list[Function]
    lines: Sequence[int]
    """The numbers of the lines of code inside its functions, in order."""
    excluded: Sequence[Function] = ()
    """The functions that the settings exclude. They are not among `functions`."""
    branches: Sequence[range] = ()
    """The ranges of lines between one #if, #else or #endif and the next. The preprocessor keeps or drops each whole."""


class Product(NamedTuple):
    files: dict[str, ProductFile]
    unread: dict[str, Unread]
    uncounted: dict[str, list[str]]
    """The files and folders that are not product code, grouped by the reason, such as being tests or vendored."""
    unknown_languages: dict[str, int]
    """The size in bytes of each file of code in a language that ousast cannot read."""
    size: int
    """The bytes of code in `files`."""


def find_product(target: Target, index: Index, settings: TargetSettings) -> Product:
    """Sort the tree's files into product code and the rest. The list of files is that of the index's last refresh."""
    root, functions = target.source, defaultdict(list)
    for function in index.functions():
        functions[function.file].append(function)
    own, uncounted = _sort_out(root, index, settings)
    product = Product({}, {}, uncounted, {}, 0)
    size = 0
    for file in own:
        try:
            source = access.load_for_parsing(root, file.path)
        except access.Refused as refusal:
            product.unread[file.path] = Unread(refusal.reason)
            continue
        if file.language != "c" and (file.refusal or file.cut_short):
            product.unread[file.path] = Unread(file.refusal or "was parsed only in part, if at all")
        elif file.language != "c" and not access.own_lines(root, file.path):
            product.unread[file.path] = Unread("holds a secret, so it gives no leads")
        excluded = [one for one in functions[file.path] if settings.excludes_function(file.path, one.name)]
        counted = [one for one in functions[file.path] if one not in excluded]
        product.files[file.path] = _counted(file, source, counted)._replace(excluded=excluded)
        if excluded:
            uncounted[_EXCLUDED] += [f"{file.path}:{one.name}" for one in excluded]
        size += len(source)
    _add_unindexed(product, root, settings)
    return product._replace(size=size)


def _sort_out(root: Path, index: Index, settings: TargetSettings) -> tuple[list[File], dict[str, list[str]]]:
    """Return the product's files, and the other files' paths grouped by why they do not count, such as being tests."""
    by_role: dict[str, list[File]] = defaultdict(list)
    unshipped, ignored = _unshipped_programs(root, index), Ignored(root)
    for file in index.files():
        if settings.excludes(file.path):
            role = _EXCLUDED
        elif file.vendored or file.refusal in NOT_WRITTEN_HERE or "/CMakeFiles/" in file.path:
            role = _VENDORED
        elif file.test or file.path in unshipped:
            role = TESTS
        else:
            role = _IGNORED if file.path in ignored else ""
        by_role[role].append(file)
    own = by_role.pop("", []) or by_role.pop(_IGNORED, [])
    # If vendored or test code in C is all that the tree has, it is built and fuzzed, so it counts as the product.
    for role in (_VENDORED, TESTS):
        if not own and all(file.language == "c" for file in by_role[role]):
            own = by_role.pop(role)
    return own, defaultdict(list, {role: [file.path for file in files] for role, files in by_role.items() if files})


def _counted(file: File, source: bytes, functions: list[Function]) -> ProductFile:
    if file.language != "c":
        text = source.split(b"\n")
        inside = {at for one in functions for at in range(one.first_line, min(one.last_line, len(text)) + 1)}
        lines = sorted(at for at in inside if not _BLANK_OR_COMMENT.match(text[at - 1]))
        return ProductFile(file.path, rules_of(file.language).name, functions, lines)
    text = mask(source).uncommented.split(b"\n")
    lines = sorted({at for function in functions for at in _body_lines(function, text)})
    # After a #line the preprocessor's numbers are no longer those of the file.
    conditionals = [] if b"#line" in source else [at for at, line in enumerate(text, 1) if _CONDITIONAL.match(line)]
    branches = [range(first + 1, last) for first, last in pairwise(conditionals)]
    return ProductFile(file.path, NATIVE, functions, lines, branches=branches)


def _body_lines(function: Function, text: Sequence[bytes]) -> Iterator[int]:
    """Yield the line numbers that llvm-cov would count: from the opening brace on, without blanks and directives."""
    span = range(function.first_line, min(function.last_line, len(text)) + 1)
    opening = next((at for at in span if b"{" in text[at - 1]), span.start)
    return (at for at in range(opening, span.stop) if text[at - 1].lstrip()[:1] not in (b"", b"#"))


def _add_unindexed(product: Product, root: Path, settings: TargetSettings) -> None:
    """Add to `product` what the source index skips: links, unreadable folders, installed code and unknown languages."""

    def is_skipped(folder: os.DirEntry[str]) -> bool:
        if (is_installed := is_foreign(folder)) and folder.name != "__pycache__":
            product.uncounted[_VENDORED].append(f"{os.path.relpath(folder, root)}/")
        return is_installed

    ignored = Ignored(root)

    def is_own(path: str) -> bool:
        return is_product(path) and not (
            tree.is_vendored(path) or path in ignored or settings.excludes(path.rstrip("/"))
        )

    manifests = "\n".join(line for name in MANIFESTS for line in access.own_lines(root, name))
    passed_over: dict[str, str] = {}
    for path, entry in tree.walk(root, passed_over=passed_over, skips=is_skipped):
        if entry.is_symlink():
            if is_own(f"{path}/" if os.path.isdir(entry) else path) and (why := _why_link_is_unread(root, path)):
                product.unread[path] = why
        elif _UNKNOWN_LANGUAGE.search(path) and is_own(path):
            product.unknown_languages[path] = entry.stat().st_size
        elif (path in manifests or path.startswith("bin/")) and _is_bare_script(entry) and not settings.excludes(path):
            product.unread[path] = Unread("is a script without a file ending", "Move its code to a file that has one.")
    for path, reason in passed_over.items():
        if is_own(path) and (path.endswith("/") or has_parser(path)):
            product.unread[path] = Unread(reason)


def _is_bare_script(entry: os.DirEntry[str]) -> bool:
    if "." in entry.name or not os.access(entry, os.R_OK):
        return False
    with open(entry, "rb") as file:
        return _SHEBANG.match(file.readline(200)) is not None


def _why_link_is_unread(root: Path, path: str) -> Unread | None:
    """Return why the code behind a symbolic link was not read.

    Return None if it leads to no code, or to a place inside the tree, which is read under its real path.
    """
    goal = Path(os.path.realpath(root / path))
    if goal.is_relative_to(root) and os.path.exists(goal):
        return None
    if has_parser(path):
        return Unread("is a link that leaves the tree" if os.path.exists(goal) else "is a link to nothing", _COPY_IT)
    with suppress(OSError):
        if not is_foreign(root / path) and holds_code(goal):
            return Unread("is a link to a folder of code outside the tree", _COPY_IT)
    return None


def _unshipped_programs(root: Path, index: Index) -> set[str]:
    """Return the files of the programs that the build makes only for itself: code generators and test programs.

    If the tree has no other code, return none, so that these programs count as the product.
    """
    files = [file for file in index.files() if not (file.test or file.vendored)]
    if not any(file.language == "c" for file in files):
        return set()
    build_files = (path for path, _ in tree.walk(root) if tree.is_build_script(path))
    text = "\n".join(line for path in build_files for line in access.own_lines(root, path)).replace("\\\n", " ") + "\n"
    installed = _words(*_INSTALLED.findall(text))
    recipes = "\n".join(part for parts in _GENERATING.findall(text) for part in parts)
    generators, scripts = set(_RUN.findall(recipes)) - installed, _words(recipes) - installed
    not_installed = _words(*_NOT_INSTALLED.findall(text)) - installed
    # The tests run the product's own program too, so a test program must also be named like one.
    tested = _words(*(part for parts in _TESTING.findall(text) for part in parts)) - installed
    not_installed |= set(filter(_NAMED_LIKE_A_TEST.search, tested))
    found = {file.path for file in files if file.language != "c" and os.path.basename(file.path) in scripts}
    for main in index.definitions("main"):
        name = Path(main.file).stem
        # The product may generate some of its own source, so a generator must call nothing outside its own file.
        is_generator = name in generators and all(one.file == main.file for one in index.callees(main))
        if main.file.endswith(tree.SOURCES) and (is_generator or name in not_installed):
            found.add(main.file)
    has_other_code = any(file.path not in found and not file.path.endswith(tree.HEADERS) for file in files)
    return found if has_other_code else set()


def _words(*texts: str) -> set[str]:
    return set(re.findall(r"[\w.+-]+", " ".join(texts)))
