"""Takes stock of a tree: which code is the product, which of that cannot be read, and what is not counted."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ousast.coverage.unshipped import unshipped_programs
from ousast.settings.target import TargetSettings
from ousast.source import access, tree
from ousast.source.facts import File, Function
from ousast.source.ignoring import Ignored
from ousast.source.index import Index
from ousast.source.masking import mask
from ousast.source.polyglot.files import MANIFESTS, NOT_WRITTEN_HERE, holds_code, is_code, is_foreign, is_product
from ousast.source.polyglot.rules import rules_of
from ousast.workspace import Target

NATIVE = "C/C++"
"""The name of the language of all C and C++ files."""

TESTS = "tests, examples and tools"
_VENDORED, _EXCLUDED = "installed, vendored or generated", "excluded"
_IGNORED = "ignored by git"
_UNKNOWN_LANGUAGE = re.compile(
    r"\.(m|mm|swift|scala|groovy|clj|dart|exs?|erl|hs|ml|fs|vb|zig|nim|d|f90|f|pas|adb|cu|lua|p[lm]|tcl|r|jl|vue|svelte)$"
)
_SHEBANG = re.compile(rb"#!.*\b(python|node|php|ruby)")
_CONDITIONAL = re.compile(rb"\s*#\s*(if|el|endif)")
_BLANK_OR_COMMENT = re.compile(rb"\s*($|#|//|/\*|\*/|\* |\*$)")


class ProductFile(NamedTuple):
    path: str
    language: str
    functions: list[Function]
    lines: Sequence[int]
    """The numbers of the lines of code inside its functions, in order."""
    excluded: Sequence[Function] = ()
    """The functions that the settings exclude. They are not among `functions`."""
    branches: Sequence[range] = ()
    """The stretches between the conditional directives of C and C++, which the preprocessor keeps or drops whole."""


class Product(NamedTuple):
    files: dict[str, ProductFile]
    unread: dict[str, str]
    """Why each file or folder of product code could not be read, as the end of a sentence."""
    uncounted: dict[str, list[str]]
    """The files and folders that are no product code, by what they were taken for."""
    unknown_languages: dict[str, int]
    """The size in bytes of each file of code in a language that ousast cannot read."""
    size: int
    """The bytes of code in `files`."""


def take_stock(target: Target, index: Index, settings: TargetSettings) -> Product:
    """Return the tree's code as of the index's last refresh."""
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
            product.unread[file.path] = refusal.reason
            continue
        if file.language != "c" and (file.refusal or file.cut_short):
            product.unread[file.path] = file.refusal or "was parsed only in part, if at all"
        elif file.language != "c" and not access.own_lines(root, file.path):
            product.unread[file.path] = "holds a secret, so it gives no leads"
        excluded = [one for one in functions[file.path] if settings.excludes_function(file.path, one.name)]
        counted = [one for one in functions[file.path] if one not in excluded]
        product.files[file.path] = _counted(file, source, counted)._replace(excluded=excluded)
        if excluded:
            uncounted[_EXCLUDED] += [f"{file.path}:{one.name}" for one in excluded]
        size += len(source)
    _add_unindexed(product, root, settings)
    return product._replace(size=size)


def _sort_out(root: Path, index: Index, settings: TargetSettings) -> tuple[list[File], dict[str, list[str]]]:
    """Return the product's files, and the others by what they were taken for."""
    by_role: dict[str, list[File]] = defaultdict(list)
    unshipped, ignored = unshipped_programs(root, index), Ignored(root)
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
    # C that is all there is gets built and fuzzed, whatever its folder is called.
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
    """Yield the lines from the function's opening brace on, less blank ones and directives, as llvm-cov counts."""
    span = range(function.first_line, min(function.last_line, len(text)) + 1)
    opening = next((at for at in span if b"{" in text[at - 1]), span.start)
    return (at for at in range(opening, span.stop) if text[at - 1].lstrip()[:1] not in (b"", b"#"))


def _add_unindexed(product: Product, root: Path, settings: TargetSettings) -> None:
    """Account for what the index passes over: links, unreadable folders, installed code and unknown languages."""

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
            if is_own(f"{path}/" if os.path.isdir(entry) else path) and (reason := _why_link_is_unread(root, path)):
                product.unread[path] = reason
        elif _UNKNOWN_LANGUAGE.search(path) and is_own(path):
            product.unknown_languages[path] = entry.stat().st_size
        elif (path in manifests or path.startswith("bin/")) and _is_bare_script(entry) and not settings.excludes(path):
            product.unread[path] = "is a script without a file ending"
    for path, reason in passed_over.items():
        if is_own(path) and (path.endswith("/") or is_code(path)):
            product.unread[path] = reason


def _is_bare_script(entry: os.DirEntry[str]) -> bool:
    if "." in entry.name or not os.access(entry, os.R_OK):
        return False
    with open(entry, "rb") as file:
        return _SHEBANG.match(file.readline(200)) is not None


def _why_link_is_unread(root: Path, path: str) -> str | None:
    """A link within the tree is no gap, since its code is read where it lies."""
    goal = Path(os.path.realpath(root / path))
    if goal.is_relative_to(root) and os.path.exists(goal):
        return None
    if is_code(path):
        return "is a link that leaves the tree" if os.path.exists(goal) else "is a link to nothing"
    with suppress(OSError):
        if not is_foreign(root / path) and holds_code(goal):
            return "is a link to a folder of code outside the tree"
    return None
