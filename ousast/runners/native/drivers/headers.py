"""Decides which headers and functions are public, and reads the headers through the preprocessor."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ousast.runners.crash import DRIVERS, TREE
from ousast.runners.native.build.compiler import Compiler, Symbols, language_driver
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import CompileUnit
from ousast.runners.native.build.systems import BUILD_FOLDER
from ousast.runners.native.drivers.api import ApiFunction, LibraryApi
from ousast.runners.native.drivers.declarations import Place, read_declarations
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
    """The language and the compiler flags for a driver that includes this header."""


def candidates(layout: HeaderLayout, library: Sequence[CompileUnit], paths: Sequence[str]) -> tuple[list[Header], bool]:
    """Return the headers that may be public, and whether the tree marks them as public.

    A tree marks a header by installing it, or by keeping it in an `include` folder.
    """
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
    """Return the functions that are defined in the library or in a header, and so can be linked.

    Names that start with `_` are left out, and so is a function `f_` that is meant to be called through a macro `f`.
    """
    defined = {name for names in symbols.values() for name in names.defined}
    wrapped = {function.symbol for function in functions if function.symbol == f"{function.name}_"}
    return [
        function
        for function in functions
        if function.symbol in defined or (function.inline and function.header.endswith(tree.HEADERS))
        if function.name not in wrapped and not function.short_name.startswith("_")
    ]


def outward_facing(functions: Sequence[ApiFunction], includes: Mapping[str, set[str]], usage: ApiUsage) -> set[str]:
    """Guess the public headers of a tree that does not mark any.

    A header seems public if many of its functions are never called from elsewhere in the library.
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


_NESTED = r"(?>(?:[^()]|\((?>(?:[^()]|\((?>(?:[^()]|\([^()]*\))*)\))*)\))*)"
_ATTRIBUTE = re.compile(rf"__(?:attribute__|asm__|declspec)\s*\({_NESTED}\)")
_NOISE = re.compile(r"\[\[[^\]\n]*\]\]|\b(__extension__|__restrict(__)?|restrict|_Nullable|_Nonnull)\b")
_WRAPPER = re.compile(r"(\w+)\(([\w, ]*)\) +\(?(\w+) *\((.*)\)")


class Preprocessed(NamedTuple):
    header: Header
    lines: list[tuple[str, Place]]
    size: int
    """The size of the preprocessed text in bytes, including the system's headers."""

    @property
    def includes(self) -> set[str]:
        return {file for _, (file, _) in self.lines} - {self.header.path}

    @property
    def is_umbrella(self) -> bool:
        own = (line for line, (file, _) in self.lines if file == self.header.path)
        return len(self.includes) > 2 and all(line.lstrip().startswith("#") for line in own)

    def add_to(self, api: LibraryApi) -> None:
        """Add to `api` the functions, types and constants that a driver sees when it includes this header.

        Those from system headers are left out.
        """
        code = [(line, place) for line, place in self.lines if not line.lstrip().startswith("#")]
        text = _ATTRIBUTE.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(line for line, _ in code))
        functions, constants = read_declarations(api, _NOISE.sub(" ", text), [place for _, place in code])
        by_name = {function.name: function for function in functions}
        for line, place in self.lines:
            name, _, value = line.removeprefix("#define ").partition(" ")
            if line.startswith("#define ") and "(" not in name:
                constants[name] = value.strip()
            elif line.startswith("#define ") and (wrapper := _as_function(f"{name} {value}", place, by_name)):
                functions.append(wrapper)
        for function in functions:
            api.add(replace(function, include=self.header.path, constants=constants))


def preprocess(header: Header, compiler: Compiler) -> Preprocessed | None:
    name = os.path.basename(header.unit.file)
    source = f'#include "driver.h"\n#include "{TREE}{header.path}"\n'
    command = [language_driver(header.unit.is_cpp), "-E", "-dD", "-w", *header.unit.flags, name, "-o", "text"]
    with compiler.sandbox.run(compiler.job(command, {name: os.fsencode(source)})) as result:
        text = result.read("text") or b""
        return Preprocessed(header, list(_own_lines(text)), len(text)) if result.ok else None


def stretches(text: bytes, only_under: str = "") -> Iterator[tuple[str, int, list[str]]]:
    """Yield the preprocessor's output in pieces, each with its file, the number of its first line, and its lines."""
    _, *pieces = re.split(rb'(?m)^# (\d+) "(.*)".*\n', text)
    for number, escaped, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        file = os.path.normpath(os.fsdecode(escaped.decode("unicode_escape").encode("latin-1")))
        if file.startswith(only_under):
            yield file, int(number), body.decode(errors="replace").split("\n")


def _own_lines(text: bytes) -> Iterator[tuple[str, Place]]:
    for file, first, lines in stretches(text, only_under=TREE):
        for at, line in enumerate(lines, first):
            if line.strip():
                yield line, (file.removeprefix(TREE), at)


def _as_function(macro: str, place: Place, functions: dict[str, ApiFunction]) -> ApiFunction | None:
    """Describe a wrapper macro as if it were a function, or return None if the macro is no wrapper.

    A wrapper passes its arguments on to one of `functions`, and supplies any other arguments itself.
    """
    match = _WRAPPER.fullmatch(macro.strip())
    if not match or not (callee := functions.get(match[3])):
        return None
    arguments = [argument.strip("() ") for argument in match[4].split(",")]
    names = [name.strip() for name in match[2].split(",") if name.strip()]
    if len(arguments) != len(callee.parameters) or not set(names) <= set(arguments):
        return None
    parameters = tuple(callee.parameters[arguments.index(name)] for name in names)
    return replace(callee, name=match[1], parameters=parameters, header=place[0], line=place[1])
