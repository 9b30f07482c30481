"""Decides which headers, and which of their functions, are public."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ousast.runners.crash import DRIVERS
from ousast.runners.native.build.compiler import Symbols
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import CompileUnit
from ousast.runners.native.build.systems import BUILD_FOLDER
from ousast.runners.native.drivers.api import ApiFunction
from ousast.runners.native.drivers.usage import ApiUsage
from ousast.source import tree

_MOST_HEADERS = 120
_PRIVATE_NAME = re.compile(r"(?i)(^|[/_.-])(private|priv|internals?|impl|details?|config)[/_.-]|[_-](p|int)\.h")
_PRIVATE_TEXT = re.compile(
    r"(?i)(not|never)\W+be (used|included)\s+(by|directly)|internal (header|use only)|private header"
    r"|not (a )?part of (the )?public|#\s*error[^\n]*(directly|never include)"
)
_INSTALL_RULE = re.compile(
    r"(?is)\binstall\s*\(\s*FILES[^)]*|PUBLIC_HEADERS?\b[^)]*|install_headers\s*\([^)]*"
    r"|(?-i:include\w*_HEADERS)\s*\+?=(?:[^\n\\]|\\.)*|\n\t[^\n]*(?:INSTALL|\bcp\b)[^\n]*inc[^\n]*"
)
# The library's own standard may be too old for a driver, and its implementation must not be compiled twice.
_NOT_FOR_DRIVERS = re.compile(r"-x.*|-D\w+_IMPL(EMENTATION)?|-ansi|-std=(\w+(89|90|98|03|0x)|iso.*)")


class Header(NamedTuple):
    path: str
    unit: CompileUnit
    """The unit with which a source that includes this header is compiled."""


def candidates(layout: HeaderLayout, library: Sequence[CompileUnit], paths: Sequence[str]) -> tuple[list[Header], bool]:
    """Return the headers that may be public, and whether the tree itself says that they are."""
    paths = [path for path in paths if not tree.is_in_other_systems_folder(path)]
    for is_secondary in (layout.is_test, tree.is_vendored):
        paths = [path for path in paths if not is_secondary(path)] or paths
    paths = [path for path in paths if not says_private(path, layout)]
    installed = _installed_names(layout)
    declared = [path for path in paths if os.path.basename(path) in installed or "include" in path.split("/")]
    chosen = declared or [path for path in paths if not path.startswith(f"{BUILD_FOLDER}/")]
    chosen = sorted(chosen, key=lambda path: (path.count("/"), path))[:_MOST_HEADERS]
    return [_header(path, layout, library) for path in chosen], bool(declared)


def existing(functions: Sequence[ApiFunction], symbols: Mapping[CompileUnit, Symbols]) -> list[ApiFunction]:
    """Return the functions that can be linked, except those that are meant to be called through a macro."""
    defined = {name for names in symbols.values() for name in names.defined}
    wrapped = {function.symbol for function in functions if function.symbol == f"{function.name}_"}
    return [
        function
        for function in functions
        if function.symbol in defined or (function.inline and function.header.endswith(tree.HEADERS))
        if function.name not in wrapped and not function.short_name.startswith("_")
    ]


def outward_facing(functions: Sequence[ApiFunction], includes: Mapping[str, set[str]], usage: ApiUsage) -> set[str]:
    """Return the headers with many functions that the tree never calls itself.

    This is the best guess at the public headers of a tree that does not name them.
    """
    by_header: dict[str, list[ApiFunction]] = {}
    for function in functions:
        by_header.setdefault(function.header, []).append(function)
    uncalled = {
        header: sum(not usage.callers(one) - {sibling.short_name for sibling in members} for one in members)
        / len(members)
        for header, members in by_header.items()
    }
    internal = {header for header, share in uncalled.items() if share < 1 / 3}
    # A header that includes an internal header is probably internal too, with some dead code.
    internal |= {header for header, share in uncalled.items() if share <= 1 / 2 and includes[header] & internal}
    return set(uncalled) - internal or set(uncalled)


def says_private(path: str, layout: HeaderLayout) -> bool:
    return bool(_PRIVATE_NAME.search(path) or _PRIVATE_TEXT.search(layout.text(path)[:3000]))


def _installed_names(layout: HeaderLayout) -> set[str]:
    own = (path for path in layout.files if not layout.is_test(path) and not tree.is_vendored(path))
    said = []
    for text in (layout.text(path) for path in own if tree.is_build_script(path)):
        rules = " ".join(_INSTALL_RULE.findall(text))
        variables = "|".join(re.findall(r"\$[({](\w+)", rules)) or "$^"
        values = re.findall(
            rf"(?m)^(?:{variables})\s*[+:]?=(?:[^\n\\]|\\[\s\S])*|(?i:set)\s*\(\s*(?:{variables})\s[^)]*", text
        )
        said += [rules, *values]
    return set(re.findall(r"[\w.+-]+", " ".join(said)))


def _header(path: str, layout: HeaderLayout, library: Sequence[CompileUnit]) -> Header:
    languages = {unit.is_cpp for unit in library}
    looks_cpp = re.search(r"(?m)^[ \t]*(class|namespace|template)\b", layout.text(path)) and languages != {False}
    suffix = ".c" if path.endswith((".h", ".c")) and languages != {True} and not looks_cpp else ".cpp"
    flags = (flag for flag in layout.unit(path + suffix, library).flags if not _NOT_FOR_DRIVERS.fullmatch(flag))
    extended = (flag.replace("-std=c", "-std=gnu") for flag in flags)
    return Header(path, CompileUnit(f"{DRIVERS}header{suffix}", (*extended, "-Iruntime")))
