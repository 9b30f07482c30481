"""Checks that an added driver uses only the library's public API, and compiles and links it into a harness."""

import os
import re
from itertools import pairwise
from typing import NamedTuple

from ousast.errors import CannotRun, UsageError
from ousast.runners.crash import DRIVERS
from ousast.runners.harness import Origin
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.build.compiler import language_driver
from ousast.runners.native.build.linker import Linker
from ousast.runners.native.build.manifest import Build, CompileUnit, NativeHarness, Variant
from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiFunction
from ousast.runners.native.drivers.headers import stretches
from ousast.runners.native.drivers.usage import caveat
from ousast.runners.native.screening import screen
from ousast.runners.native.symbols import plain_name
from ousast.sandbox.parallel import in_parallel
from ousast.source.c.masking import mask
from ousast.source.facts import DRIVER_ENTRY, last_component
from ousast.storage import write_atomically

_IN_TREE = re.compile(r"(?:^|/)tree/(.+)")
_WORD = re.compile(r"\w+")
# A line directive would pass the driver's code off as the library's. The defines would open up private code.
_FORBIDDEN = re.compile(rb"(?m)^\s*(?:#|%:)\s*(line\b|\d+|define\s+(?:private|protected|\w+_IMPL(?:EMENTATION)?)\b)")
_SHOWN_ERRORS = 4
_SHOWN_HEADERS = 12


def vet(name: str, source: bytes, build: Build, interface: Interface) -> NativeHarness:
    """Return the harness for a driver, or raise UsageError with a message for the driver's author."""
    if not interface.headers:
        raise UsageError("The tree has no public header that a driver could include.")
    if found := _FORBIDDEN.search(mask(re.sub(rb"\\[ \t\r]*\n", b"", source)).uncommented):
        raise UsageError(f"A driver may not use `#{found[1].decode()}`.")
    suffix = ".cpp" if re.search(rb'extern\s*"C"', source) else ".c"
    unit = interface.unit(DRIVERS + name + suffix, os.fsdecode(source))
    write_atomically(build.folder / unit.file, source)
    driver = read_driver(unit, interface)
    if private := (driver.included - interface.headers.keys()) | (driver.files - interface.visible):
        raise UsageError(f"It includes {min(private)}, which is not a public header. {_public_headers_hint(interface)}")
    _compile(unit, interface)
    _check_symbols(unit, driver, interface)
    if not (called := driver.called(interface)):
        raise UsageError("It calls no public function of the library.")
    harness = NativeHarness(
        name,
        max(called, key=lambda function: function.short_name in naming.PARSES).name,
        Origin.MODEL,
        unit,
        caveat=next(filter(None, map(caveat, called)), None),
        destructors=tuple(function.symbol for function in called if function.short_name in naming.DESTROYS),
    )
    sandbox = interface.compiler.sandbox
    if complaint := Linker(build, Variant.EXACT, sandbox).link([harness]):
        raise UsageError(f"It does not link:\n{_errors_in(complaint, unit)}")
    try:
        flaw = screen(build, [harness], sandbox).get(harness)
    except CannotRun:
        flaw = "it fails before it is given any input"
    if flaw:
        raise UsageError(f"{flaw[0].upper()}{flaw[1:]}.")
    return harness


def _compile(unit: CompileUnit, interface: Interface) -> None:
    """Compile the driver for every variant of the build: exact, without assertions, and for fuzzing.

    This is done now because a failure to compile in the middle of an audit would end the audit.
    """
    compilers = [interface.compiler._replace(variant=variant) for variant in Variant]
    if complaint := next(filter(None, in_parallel(lambda compiler: compiler.compile(unit), compilers)), None):
        raise UsageError(f"It does not compile:\n{_errors_in(complaint, unit)}")


class DriverText(NamedTuple):
    lines: dict[int, str]
    """The driver's own lines by line number, after the preprocessor has expanded macros and dropped comments."""
    files: set[str]
    """The tree's files that the driver includes, directly or through other files."""
    included: set[str]
    """The tree's files that the driver includes directly."""
    declarations: str

    def called(self, interface: Interface) -> list[ApiFunction]:
        words = set(_WORD.findall(" ".join(self.lines.values())))
        return [
            function
            for function in interface.functions
            if last_component(function.symbol) in words and function.header in self.files
        ]


def read_driver(unit: CompileUnit, interface: Interface) -> DriverText:
    compiler = interface.compiler
    command = [language_driver(unit.is_cpp), "-E", "-w", *unit.flags, unit.file, "-o", "text"]
    with compiler.sandbox.run(compiler.job(command)) as result:
        if not result.ok:
            raise UsageError(
                f"It does not compile:\n{_errors_in(result.output, unit)}\n{_public_headers_hint(interface)}"
            )
        pieces = list(stretches(result.read("text") or b""))
    if others := {file for file, _, _ in pieces if file.startswith(DRIVERS) and file != unit.file}:
        raise UsageError(f"It includes another driver, {min(others)}.")
    own = (line for file, first, lines in pieces if file == unit.file for line in enumerate(lines, first))
    in_tree = {file: found[1] for file, _, _ in pieces if (found := _IN_TREE.search(file))}
    declarations = dict.fromkeys(in_tree.values(), "")
    for file, _, lines in pieces:
        if file in in_tree:
            declarations[in_tree[file]] += "\n".join(lines)
    return DriverText(
        lines={number: line for number, line in own if line.strip()},
        files={file for file, text in declarations.items() if text.strip()},
        included={in_tree[then[0]] for first, then in pairwise(pieces) if first[0] == unit.file and then[0] in in_tree},
        declarations="\n".join(declarations.values()),
    )


def _check_symbols(unit: CompileUnit, driver: DriverText, interface: Interface) -> None:
    """Raise UsageError if a compiled driver lacks its entry point, or uses a private symbol, or redefines a symbol.

    A library symbol is private if none of the included headers declares it. This catches a driver that writes its own
    prototype for an internal function.
    """
    symbols = interface.compiler.symbols([unit])[unit]
    if DRIVER_ENTRY not in symbols.defined:
        raise UsageError(f'It must define {DRIVER_ENTRY}, in C++ as extern "C".')
    words = set(_WORD.findall(driver.declarations))
    functions = set(re.findall(r"(\w+)\s*\)?\s*[(<]", driver.declarations))
    for name in map(plain_name, sorted(symbols.needed & interface.defined)):
        is_function = "operator" not in name and interface.index.definitions(name)
        if not set(_WORD.findall(name)) <= words or (is_function and _WORD.findall(name)[-1] not in functions):
            raise UsageError(f"It uses {name}, which none of the public headers that it includes declares.")
    for name in map(plain_name, sorted(symbols.defined & interface.defined)):
        homes = {place.file for place in interface.index.places(name)}
        if homes and not homes & driver.files and not name.startswith("std::"):
            raise UsageError(f"It defines {name}, which would replace the library's own.")


def _errors_in(complaint: str, unit: CompileUnit) -> str:
    lines = complaint.replace(f"{unit.file}:", "line ").splitlines()
    errors = [line for line in lines if re.search(r"\berror:|undefined reference", line)] or lines[-_SHOWN_ERRORS:]
    return "\n".join(line.strip()[:200] for line in errors[:_SHOWN_ERRORS])


def _public_headers_hint(interface: Interface) -> str:
    return f"The public headers: {', '.join(list(interface.headers)[:_SHOWN_HEADERS])}."
