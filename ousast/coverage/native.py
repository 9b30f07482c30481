"""Works out which lines of C and C++ ran, from the basic blocks that the fuzzer's inputs have hit."""

import json
import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from ousast.coverage.figures import lines_in
from ousast.coverage.product import ProductFile
from ousast.runners.crash import DRIVERS, TREE
from ousast.runners.native.build.compiler import Compiler, language_driver, sanitizer_flags
from ousast.runners.native.build.manifest import Build, CompileUnit, NativeHarness, Variant
from ousast.runners.native.drivers.headers import stretches
from ousast.runners.native.edges import EdgeCoverage, edge_numbers
from ousast.runners.native.runner import NativeRunner
from ousast.sandbox.local import Sandbox
from ousast.sandbox.parallel import in_parallel
from ousast.source.facts import Function
from ousast.storage import write_atomically

_MOST_PREPROCESSED_BYTES = 256 << 20

Blocks = Mapping[str, Mapping[int, bool]]
"""For each file, the lines on which a basic block starts, and whether one of those blocks ran."""


def compiled_lines(build: Build, sandbox: Sandbox) -> dict[str, list[int]]:
    """Return, for each file that went into the build, the lines that the preprocessor kept, in order."""
    kept = build.folder / "compiled-lines.json"
    if not kept.exists():
        compiler = Compiler(build.folder, Variant.EXACT, build.manifest.sanitizers, sandbox)
        lines: dict[str, set[int]] = defaultdict(set)

        def add(unit: CompileUnit) -> None:
            for file, first, text in stretches(_preprocessed(unit, compiler), only_under=TREE):
                lines[file.removeprefix(TREE)].update([at for at, line in enumerate(text, first) if line.strip()])

        in_parallel(add, _distinct_units(build))
        write_atomically(kept, json.dumps({file: sorted(numbers) for file, numbers in lines.items()}))
    stored: dict[str, list[int]] = json.loads(kept.read_bytes())
    return stored


def _distinct_units(build: Build) -> list[CompileUnit]:
    """Return the compile units to preprocess. Of drivers with the same includes and flags, only one is returned."""

    def likeness_key(unit: CompileUnit) -> object:
        if not unit.file.startswith(DRIVERS):
            return unit
        includes = re.findall(rb"(?m)^#include.*", (build.folder / unit.file).read_bytes())
        return unit.flags, os.path.splitext(unit.file)[1], *includes

    manifest = build.manifest
    dropped = [harness.unit for harness, _ in manifest.dropped if harness.unit.file.startswith(TREE)]
    units = (*manifest.library, *(harness.unit for harness in manifest.harnesses), *dropped)
    return list({likeness_key(unit): unit for unit in units}.values())


def _preprocessed(unit: CompileUnit, compiler: Compiler) -> bytes:
    flags = (*sanitizer_flags(compiler.sanitizers), *unit.flags)
    command = [language_driver(unit.is_cpp), "-E", "-w", *flags, unit.file, "-o", "text"]
    with compiler.sandbox.run(compiler.job(command)) as result:
        return result.read("text", _MOST_PREPROCESSED_BYTES) or b""


def lines_on_this_platform(file: ProductFile, compiled: Sequence[int]) -> list[int]:
    """Return the file's lines of code, less those in the branches of #if that the preprocessor dropped."""
    dropped = (one for one in file.branches if bisect_left(compiled, one.start) == bisect_left(compiled, one.stop))
    return sorted(set(file.lines).difference(*dropped))


def blocks_of(harnesses: Iterable[NativeHarness], runner: NativeRunner, coverage: EdgeCoverage) -> Blocks:
    """Return the basic blocks in the binaries of these harnesses, each with whether one of the harnesses has run it."""
    hits: dict[str, int] = defaultdict(int)
    for harness in (fuzzed := [one for one in harnesses if coverage.edges(one)]):
        hits[harness.binary] |= coverage.edges(harness)
    blocks: dict[str, dict[int, bool]] = defaultdict(dict)
    for binary, harness in {one.binary: one for one in fuzzed}.items():
        hit = set(edge_numbers(hits[binary]))
        for edge, place in enumerate(runner.edges(harness)):
            if place and place.line:
                starts = blocks[place.file]
                starts[place.line] = edge in hit or starts.get(place.line, False)
    return blocks


def lines_run(functions: Iterable[Function], lines: Sequence[int], blocks: Mapping[int, bool]) -> Set[int]:
    """Return the lines of one file that ran. A line counts if the last basic block starting on or above it ran."""
    starts, reached = sorted(blocks), set[int]()
    for function in functions:
        own = lines_in(function, starts)
        if any(blocks[start] for start in own):
            for line in lines_in(function, lines):
                above = bisect_right(own, line)
                if not above or blocks[own[above - 1]]:
                    reached.add(line)
    return reached
