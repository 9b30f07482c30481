"""Links each harness with the target's library and with ousast's own C code in `runtime/`."""

import json
import os
from collections.abc import Sequence

from ousast.errors import CannotRun
from ousast.runners.harness import Origin
from ousast.runners.native.build.compiler import Compiler, language_driver, sanitizer_flags
from ousast.runners.native.build.manifest import Build, CompileUnit, NativeHarness, Variant
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.source.facts import DRIVER_ENTRY
from ousast.storage import digest

# Code that a harness never calls may lack a dependency, or clash with another platform's version of itself.
LINKER_OPTIONS = "-Wl,--gc-sections,--allow-multiple-definition"
SYSTEM_LIBRARIES = ("-lm", "-lpthread", "-ldl")

_ACCESS_CHECKS = [f"__asan_report_{way}{width}" for way in ("load", "store") for width in (1, 2, 4, 8, 16, "_n")]


class Linker:
    def __init__(self, build: Build, variant: Variant, sandbox: Sandbox) -> None:
        self._build = build
        self._variant = variant
        self._sandbox = sandbox
        self._compiler = Compiler(build.folder, variant, build.manifest.sanitizers, sandbox)

    def prepare(self, harnesses: Sequence[NativeHarness]) -> dict[NativeHarness, str]:
        """Compile everything that these harnesses need. Return the error of each harness that does not compile."""
        units = [as_compiled(harness) for harness in harnesses]
        library = self._build.manifest.library
        complaints = in_parallel(self._compiler.compile, [*library, self._main(), *units])
        if not (self._compiler.objects / "library.a").exists():
            self._archive([unit for unit, complaint in zip(library, complaints, strict=False) if not complaint])
        ours = complaints[len(library) + 1 :]
        return {harness: complaint for harness, complaint in zip(harnesses, ours, strict=True) if complaint}

    def link(self, harnesses: Sequence[NativeHarness]) -> str | None:
        """Make the binary that these harnesses share. Return the error if that fails."""
        if failed := self.prepare(harnesses):
            return next(iter(failed.values()))
        manifest = self._build.manifest
        objects = [name for harness in harnesses for name in self._objects(harness)]
        cpp = any(unit.is_cpp for unit in (*manifest.library, *(harness.unit for harness in harnesses)))
        wrapped = [DRIVER_ENTRY]
        flags = sanitizer_flags(manifest.sanitizers)
        if self._variant is Variant.FUZZING:
            wrapped += ["exit", *_ACCESS_CHECKS]
            flags.append("-fsanitize=fuzzer")
        else:
            wrapped.append("_exit")
        command = [
            language_driver(cpp),
            # Fixed addresses make stacks comparable between runs, and suit old sanitizers on new kernels.
            *("-no-pie", *flags, "-Iruntime", "-xc", "table.c", "-xnone", "-o", "binary"),
            *(f"objects/{name}" for name in (self._compiler.object_name(self._main()), *objects, "library.a")),
            *(f"-Wl,--wrap={name}" for name in wrapped),
            *(LINKER_OPTIONS, *manifest.link_flags, *SYSTEM_LIBRARIES),
        ]
        with self._sandbox.run(self._compiler.job(command, {"table.c": _table(harnesses)})) as result:
            if result.ok and result.keep("binary", self._build.binary_path(harnesses[0], self._variant)):
                return None
            return result.complaint

    def _main(self) -> CompileUnit:
        return CompileUnit("runtime/keep_going.c" if self._variant is Variant.FUZZING else "runtime/replay.c")

    def _objects(self, harness: NativeHarness) -> list[str]:
        own = self._compiler.object_name(as_compiled(harness))
        if harness.origin is not Origin.PROGRAM:
            return [own]
        escaped = ("".join(f"\\{byte:03o}" for byte in os.fsencode(word)) for word in harness.arguments)
        words = ",".join(f'"{word}"' for word in escaped)
        adapter = CompileUnit("runtime/program.c", (f"-DARGUMENTS={words}",))
        self._compiler.compile(adapter)
        self._run(["llvm-objcopy", "--redefine-sym=main=ousast_main", f"objects/{own}", "made"], f"main-{own}")
        return [self._compiler.object_name(adapter), f"main-{own}"]

    def _archive(self, units: Sequence[CompileUnit]) -> None:
        members = "\n".join(f"objects/{self._compiler.object_name(unit)}" for unit in units)
        self._run(["llvm-ar", "qcs", "made", "@members"], "library.a", {"members": members.encode()})

    def _run(self, command: Sequence[str], name: str, files: dict[str, bytes] | None = None) -> None:
        with self._sandbox.run(self._compiler.job(command, files)) as result:
            if not (result.ok and result.keep("made", self._compiler.objects / name)):
                raise CannotRun(f"{command[0]} failed:\n{result.complaint}")


def as_compiled(harness: NativeHarness) -> CompileUnit:
    """Return a harness's source file with the flags for compiling it.

    Generated drivers share one binary, so each gets a flag that renames its entry point.
    """
    if harness.origin is not Origin.RULE:
        return harness.unit
    return harness.unit._replace(flags=(*harness.unit.flags, f"-D{DRIVER_ENTRY}={_symbol(harness)}"))


def _symbol(harness: NativeHarness) -> str:
    return f"ousast_driver_{digest(harness.name)[:12]}" if harness.origin is Origin.RULE else f"__real_{DRIVER_ENTRY}"


def _table(harnesses: Sequence[NativeHarness]) -> bytes:
    declarations = "".join(f"int {_symbol(harness)}(const uint8_t *, size_t);\n" for harness in harnesses)
    rows = "".join(f"{{{json.dumps(harness.name)}, {_symbol(harness)}}}, " for harness in harnesses)
    return f'#include "harness.h"\n{declarations}const struct harness ousast_harnesses[] = {{{rows}{{0}}}};\n'.encode()
