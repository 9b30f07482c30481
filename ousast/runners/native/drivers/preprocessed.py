"""Runs the preprocessor on a header, and keeps the lines that come from the tree."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ousast.runners.crash import TREE
from ousast.runners.native.build.compiler import Compiler, language_driver
from ousast.runners.native.drivers.api import ApiFunction, LibraryApi
from ousast.runners.native.drivers.declarations import Place, read_declarations
from ousast.runners.native.drivers.headers import Header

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
        """Add to the API the tree's functions, types and constants that come with this header."""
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
    """Return the function for a macro that passes its arguments on to a function and supplies the rest."""
    match = _WRAPPER.fullmatch(macro.strip())
    if not match or not (callee := functions.get(match[3])):
        return None
    arguments = [argument.strip("() ") for argument in match[4].split(",")]
    names = [name.strip() for name in match[2].split(",") if name.strip()]
    if len(arguments) != len(callee.parameters) or not set(names) <= set(arguments):
        return None
    parameters = tuple(callee.parameters[arguments.index(name)] for name in names)
    return replace(callee, name=match[1], parameters=parameters, header=place[0], line=place[1])
