"""Which headers are public, and what the preprocessor makes of them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ousast.probe.build.compiler import Compiler, Symbols, language_driver
from ousast.probe.build.loose import Layout, is_for_other_platform
from ousast.probe.build.manifest import TREE, Unit
from ousast.probe.build.systems import BUILD_FOLDER
from ousast.probe.drivers.api import Api, Function
from ousast.probe.drivers.declarations import Place, read_declarations
from ousast.source import tree

_MOST_HEADERS = 120
_PRIVATE_NAME = re.compile(
    r"(?i)(^|[/_.-])(private|priv|internals?|impl|details?|guts|config)([/_.-])|[_-](p|int)\.h"
)
_PRIVATE_TEXT = re.compile(
    r"(?i)(not|never)\W+be (used|included)\s+(by|directly)|internal (header|use only)|private header"
    r"|not (a )?part of (the )?public|#\s*error[^\n]*(directly|never include)"
)
_INSTALL_RULE = re.compile(
    r"(?is)\binstall\s*\(\s*FILES[^)]*|PUBLIC_HEADERS?\b[^)]*|install_headers\s*\([^)]*"
    r"|(?-i:include\w*_HEADERS)\s*\+?=(?:[^\n\\]|\\.)*|\n\t[^\n]*(?:INSTALL|\bcp\b)[^\n]*inc[^\n]*"
)
_BUILD_FILE = re.compile(r"(^|/)(CMakeLists\.txt|meson\.build|(GNU)?[Mm]akefile(\.am|\.in)?)$")
_ATTRIBUTE = re.compile(
    r"__(?:attribute__|asm__|declspec)\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
)
_NOISE = re.compile(r"\[\[[^\]]*\]\]|\b(__extension__|__restrict(__)?|restrict|_Nullable|_Nonnull)\b")
_WRAPPER = re.compile(r"(\w+)\(([\w, ]*)\) +\(?(\w+) *\((.*)\)")
_LEAST_UNCALLED_SHARE = 1 / 3


class Header(NamedTuple):
    path: str
    unit: Unit
    """How a source that includes it is compiled."""


def candidates(layout: Layout, library: Sequence[Unit], paths: Sequence[str]) -> tuple[list[Header], bool]:
    """The headers that may be public, and whether the tree itself says that they are."""
    paths = [
        path for path in paths if not path.startswith(f"{BUILD_FOLDER}/") and not is_for_other_platform(path)
    ]
    paths = [path for path in paths if not tree.is_test(path)] or paths
    paths = [path for path in paths if not tree.is_vendored(path)] or paths
    rules = " ".join(
        rule
        for path in layout.files
        if _BUILD_FILE.search(path) and not tree.is_test(path) and not tree.is_vendored(path)
        for rule in _INSTALL_RULE.findall(layout.text(path))
    )
    installed = set(re.findall(r"[\w.+-]+", rules))
    paths = [
        path
        for path in paths
        if not (_PRIVATE_NAME.search(path) or _PRIVATE_TEXT.search(layout.text(path)[:3000]))
    ]
    declared = [path for path in paths if os.path.basename(path) in installed or "include" in path.split("/")]
    chosen = sorted(declared or paths, key=lambda path: (path.count("/"), path))[:_MOST_HEADERS]
    return [_header(path, layout, library) for path in chosen], bool(declared)


def _header(path: str, layout: Layout, library: Sequence[Unit]) -> Header:
    languages = {unit.is_cpp for unit in library}
    looks_cpp = re.search(r"(?m)^\s*(class|namespace|template)\b[^\n]*[{<]?\s*$", layout.text(path))
    cpp = not path.endswith(".h") or languages == {True} or bool(looks_cpp and languages != {False})
    flags = layout.unit(path + (".cpp" if cpp else ".c"), library).flags
    # The library's own standard may be too old for a driver, and its implementation must not be compiled twice.
    unwanted = r"-x.*|-D\w+_IMPL(EMENTATION)?|-ansi|-std=(\w+(89|90|98|03|0x)|iso.*)"
    flags = tuple(flag.replace("-std=c", "-std=gnu") for flag in flags if not re.fullmatch(unwanted, flag))
    return Header(path, Unit(f"drivers/header.{'cpp' if cpp else 'c'}", (*flags, "-Iruntime")))


def preprocess(header: Header, compiler: Compiler) -> str:
    name = os.path.basename(header.unit.file)
    source = f'#include "driver.h"\n#include "{TREE}{header.path}"\n'
    command = [language_driver(header.unit.is_cpp), "-E", "-dD", "-w", *header.unit.flags, name, "-o", "text"]
    with compiler.sandbox.run(compiler.job(command, {name: os.fsencode(source)})) as result:
        return os.fsdecode(result.read("text") or b"") if result.ok else ""


def read_header(api: Api, header: Header, preprocessed: str) -> None:
    """Add the header's functions, with every type of the tree that it can see."""
    lines: list[str] = []
    places: list[Place] = []
    macros: list[tuple[str, Place]] = []
    for line, place in _own_lines(preprocessed):
        if line.startswith("#define "):
            macros.append((line.removeprefix("#define "), place))
        elif line.strip() and not line.lstrip().startswith("#"):
            lines.append(line)
            places.append(place)
    text = _ATTRIBUTE.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines))
    read_declarations(api, _NOISE.sub(" ", text), places)
    for macro, place in macros:
        name, _, value = macro.partition(" ")
        if "(" not in name:
            api.constants[name] = value.strip()
        elif wrapper := _as_function(macro, place, api):
            api.functions.append(wrapper)
    api.functions = list({(one.name, one.parameters): one for one in api.functions}.values())


def public_functions(
    functions: Sequence[Function], symbols: Mapping[Unit, Symbols], declared: bool
) -> list[Function]:
    """Those that exist. If the tree does not say what is public, a header that mostly serves its sources is not."""
    defined = {name for names in symbols.values() for name in names.defined}
    needed = {name for names in symbols.values() for name in names.needed}
    wrapped = {function.symbol for function in functions if function.symbol == function.name + "_"}
    by_header: dict[str, list[Function]] = {}
    for function in functions:
        if (function.inline or function.symbol in defined) and function.name not in wrapped:
            by_header.setdefault(function.header, []).append(function)

    def is_public(members: list[Function]) -> bool:
        linked = [function for function in members if not function.inline]
        uncalled = sum(function.symbol not in needed for function in linked)
        return declared or (uncalled >= _LEAST_UNCALLED_SHARE * len(linked) and bool(linked))

    groups = list(filter(is_public, by_header.values())) or by_header.values()
    return [function for members in groups for function in members if not function.short_name.startswith("_")]


def _own_lines(preprocessed: str) -> Iterator[tuple[str, Place]]:
    file, number = "", 0
    for line in preprocessed.split("\n"):
        if marker := re.match(r'# (\d+) "(.*)"', line):
            path = os.fsdecode(os.fsencode(marker[2]).decode("unicode_escape").encode("latin-1"))
            file, number = os.path.normpath(path), int(marker[1])
        else:
            if file.startswith(TREE):
                yield line, (file.removeprefix(TREE), number)
            number += 1


def _as_function(macro: str, place: Place, api: Api) -> Function | None:
    """A macro that passes its arguments on to a function, and supplies the rest."""
    match = _WRAPPER.fullmatch(macro.strip())
    callee = match and next((function for function in api.functions if function.name == match[3]), None)
    if not match or not callee:
        return None
    arguments = [argument.strip("() ") for argument in match[4].split(",")]
    names = [name.strip() for name in match[2].split(",") if name.strip()]
    if len(arguments) != len(callee.parameters) or not set(names) <= set(arguments):
        return None
    parameters = tuple(callee.parameters[arguments.index(name)] for name in names)
    return replace(callee, name=match[1], parameters=parameters, header=place[0], line=place[1])
