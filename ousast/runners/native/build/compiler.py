"""Compiles C and C++ source files with sanitizers."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.runners import secret_values
from ousast.runners.native.build.manifest import CompileUnit, Variant
from ousast.sandbox.job import Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate
from ousast.source.privacy.secrets import without_values
from ousast.storage import digest

BUILD_LIMITS = Limits(seconds=1800, memory_mb=8192, processes=512, disk_mb=16_384)

# Old code relies on what new compilers refuse by default. Such errors are warnings that were promoted, and each
# release promotes more. `-w` leaves them on, and `-Wno-everything` does not.
LENIENT = ("-w", "-Wno-everything", "-fcommon", "-ffunction-sections")
_OPTIMISED_BYTES_A_SECOND = 120_000
# Edges are recorded as booleans, since a counter would be zero again after 256 hits.
_EDGE_COUNTERS = "-fsanitize-coverage=inline-bool-flag,pc-table"
_VARIANT_FLAGS = {
    Variant.EXACT: (f"{_EDGE_COUNTERS},no-prune",),
    Variant.UNCHECKED: ("-DNDEBUG", _EDGE_COUNTERS),
    Variant.FUZZING: ("-g0", "-fsanitize=fuzzer-no-link", "-isystem", "runtime/fuzzing"),
}


class Symbols(NamedTuple):
    defined: frozenset[str]
    needed: frozenset[str]


def sanitizer_flags(sanitizers: Sequence[str]) -> list[str]:
    """Return the compiler flags for these sanitizers. With AddressSanitizer, UBSan's array-bounds check is added.

    A finding's reproduction script uses the same flags.
    """
    checks = [*sanitizers, "array-bounds"] if "address" in sanitizers else sanitizers
    return [f"-fsanitize={','.join(checks)}", "-fno-omit-frame-pointer", "-gline-tables-only"]


def language_driver(cpp: bool) -> str:
    return "clang++" if cpp else "clang"


class Compiler(NamedTuple):
    folder: Path
    variant: Variant
    sanitizers: Sequence[str]
    sandbox: Sandbox

    @property
    def objects(self) -> Path:
        return self.folder / self.variant / "objects"

    def object_name(self, unit: CompileUnit) -> str:
        return f"{digest(unit.file, *unit.flags)[:20]}.o"

    def job(self, command: Sequence[str], files: dict[str, bytes] | None = None) -> Job:
        """Return a sandbox job for `command` that can read the sources and the object files compiled so far."""
        self.objects.mkdir(parents=True, exist_ok=True)
        inputs = {name: self.folder / name for name in ("tree", "drivers", "runtime")} | {"objects": self.objects}
        program = locate(command[0])
        return Job([program, *command[1:]], inputs, files or {}, programs=[program], limits=BUILD_LIMITS)

    def compile(self, unit: CompileUnit) -> str | None:
        """Compile a source to an object file, unless that file exists.

        Return the compiler's error, or None on success.
        """
        if (self.objects / self.object_name(unit)).exists():
            return None
        if unit.file.startswith("runtime/"):
            # MemorySanitizer must see every store, ours too; the others would only slow our code down.
            return self._compile(unit, ["-O1", *(["-fsanitize=memory"] if "memory" in self.sanitizers else [])])
        flags = [*sanitizer_flags(self.sanitizers), *_VARIANT_FLAGS[self.variant]]
        if self.variant is Variant.FUZZING and not self._compile(unit, [*flags, "-O2"], self._optimising_seconds(unit)):
            return None
        return self._compile(unit, [*flags, "-O0"])

    def _optimising_seconds(self, unit: CompileUnit) -> int:
        """Return the CPU seconds allowed for compiling this source with optimisation.

        A huge `switch` can take minutes to optimise. A source that runs out of time is compiled without optimisation.
        """
        unoptimised = self._replace(variant=Variant.EXACT).objects / self.object_name(unit)
        return 3 + (unoptimised.stat().st_size // _OPTIMISED_BYTES_A_SECOND if unoptimised.exists() else 0)

    def _compile(self, unit: CompileUnit, flags: Sequence[str], cpu_seconds: int | None = None) -> str | None:
        command = [
            language_driver(unit.is_cpp),
            *("-c", "-o", "unit.o", "-fno-pie", "-fdebug-compilation-dir=/"),
            *(*LENIENT, "-ferror-limit=10", "-fno-caret-diagnostics", *flags, *unit.flags, unit.file),
        ]
        job = self.job(command)
        if cpu_seconds:
            job = job._replace(command=[locate("prlimit"), f"--cpu={cpu_seconds}", *job.command])
        with self.sandbox.run(job) as result:
            made = result.ok and result.keep("unit.o", self.objects / self.object_name(unit))
        complaint = result.output or result.complaint or "The compiler was killed."
        return None if made else without_values(complaint, secret_values.in_flags(unit.flags))

    def symbols(self, units: Sequence[CompileUnit]) -> dict[CompileUnit, Symbols]:
        """Return the global symbols that each source's object file defines and needs.

        C++ names are demangled, and their parameter lists are dropped.
        """
        defined, needed = (self._names(units, kind) for kind in ("--defined-only", "--undefined-only"))
        return {unit: Symbols(frozenset(defined[unit]), frozenset(needed[unit])) for unit in units}

    def _names(self, units: Sequence[CompileUnit], kind: str) -> dict[CompileUnit, set[str]]:
        objects = {f"objects/{self.object_name(unit)}": unit for unit in units}
        options = ("--extern-only", "--demangle", "--print-file-name", "--just-symbol-name", kind)
        job = self.job(["llvm-nm", *options, "@list"], {"list": "\n".join(objects).encode()})
        with self.sandbox.run(job._replace(command=["sh", "-c", 'exec "$@" >names', "sh", *job.command])) as result:
            listing = (result.read("names") or b"").decode(errors="replace")
        names: dict[CompileUnit, set[str]] = {unit: set() for unit in units}
        for name, _, symbol in (line.partition(": ") for line in listing.splitlines()):
            if name in objects:
                names[objects[name]].add(symbol.partition("(")[0].replace("[abi:cxx11]", ""))
        return names
