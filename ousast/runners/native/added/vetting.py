"""Checks that a driver's source keeps to the public interface, and turns it into a harness of one build."""

import os
import re

from ousast.errors import CannotRun, UsageError
from ousast.runners.crash import DRIVERS
from ousast.runners.native.added.inspection import (
    check_directives,
    check_includes,
    check_symbols,
    errors_in,
    read_driver,
)
from ousast.runners.native.added.interface import Interface
from ousast.runners.native.build.linker import Linker
from ousast.runners.native.build.manifest import Build, CompileUnit, NativeHarness, Variant
from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.usage import caveat
from ousast.runners.native.screening import screen
from ousast.runners.runner import Origin
from ousast.sandbox.parallel import in_parallel
from ousast.source.facts import DRIVER_ENTRY
from ousast.storage import write_atomically


def vet(name: str, source: bytes, build: Build, interface: Interface) -> NativeHarness:
    """Return the harness for a driver, or raise UsageError with a message for the driver's author."""
    if not interface.headers:
        raise UsageError("The tree has no public header that a driver could include.")
    check_directives(source)
    suffix = ".cpp" if re.search(rb'extern\s*"C"', source) else ".c"
    unit = interface.unit(DRIVERS + name + suffix, os.fsdecode(source))
    write_atomically(build.folder / unit.file, source)
    driver = read_driver(unit, interface)
    check_includes(driver, interface)
    _compile(unit, interface)
    check_symbols(unit, driver, interface)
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
        raise UsageError(f"It does not link:\n{errors_in(complaint, unit)}")
    try:
        flaw = screen(build, [harness], sandbox).get(harness)
    except CannotRun:
        flaw = "it fails before it is given any input"
    if flaw:
        raise UsageError(f"{flaw[0].upper()}{flaw[1:]}.")
    return harness


def _compile(unit: CompileUnit, interface: Interface) -> None:
    """Compile the driver in every variant now, since a failure in the middle of an audit would end the audit."""
    compilers = [interface.compiler._replace(variant=variant) for variant in Variant]
    if complaint := next(filter(None, in_parallel(lambda compiler: compiler.compile(unit), compilers)), None):
        raise UsageError(f"It does not compile:\n{errors_in(complaint, unit)}")
    if DRIVER_ENTRY not in interface.compiler.symbols([unit])[unit].defined:
        raise UsageError(f'It must define {DRIVER_ENTRY}, in C++ as extern "C".')
