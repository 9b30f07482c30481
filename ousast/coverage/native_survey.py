"""Puts together all that a build and its campaign show about a tree's C and C++."""

import os
import re
from contextlib import closing
from typing import NamedTuple

from ousast.coverage import obstacles
from ousast.coverage.figures import by_function
from ousast.coverage.native import blocks_of, compiled_lines, lines_on_this_platform, lines_run
from ousast.coverage.obstacles import Obstacle
from ousast.coverage.product import NATIVE, Product
from ousast.coverage.stuck import StuckHarnesses
from ousast.runners.crash import TREE
from ousast.runners.measured import FileLines, Measured
from ousast.runners.native.build.manifest import Manifest
from ousast.runners.native.runner import NativeRunner
from ousast.runners.runner import Origin
from ousast.sandbox.local import Sandbox
from ousast.source import tree
from ousast.source.c.reader import CFacts

_HEADER_OF_OTHER_PLATFORM = re.compile(
    r"(?i)'(windows|winsock2?|ws2tcpip|winbase|windef|tchar|conio|direct|dos|os2|sys/event"
    r"|(mach|mach-o|CoreFoundation|CoreServices|IOKit)/\w+)\.h' file not found"
)


class NativeSurvey(NamedTuple):
    measured: Measured
    """The lines of each file that went into the build."""
    elsewhere: list[str]
    """The files that are for other platforms."""
    drivers: list[str]
    """The tree's own libFuzzer drivers."""
    obstacles: list[Obstacle]


def survey(product: Product, built: NativeRunner, sandbox: Sandbox, *, was_fuzzed: bool) -> NativeSurvey:
    """Measure a build and explain its gaps. This needs a `sandbox` of its own, since the audit's may have stopped."""
    build = built.build
    runner = NativeRunner(built.target, build, built.settings, sandbox, built.harnesses)
    files = {path: file for path, file in product.files.items() if file.language == NATIVE}
    own_drivers = (one.unit.file.removeprefix(TREE) for one in runner.harnesses if one.origin is Origin.TREE)
    drivers = sorted(files.keys() & own_drivers) if build.manifest.library else []
    files = {path: file for path, file in files.items() if path not in drivers}
    compiled, blocks = compiled_lines(build, sandbox), blocks_of(runner.harnesses, runner, runner.coverage)
    measured = {}
    for path in files.keys() & (compiled.keys() | blocks.keys()):
        lines = lines_on_this_platform(files[path], compiled[path]) if path in compiled else files[path].lines
        measured[path] = FileLines(set(lines), lines_run(files[path].functions, lines, blocks.get(path, {})))
    with closing(CFacts(runner.target)) as index:
        included = {os.path.basename(name) for file, name in index.includes() if file in compiled}
        absent = sorted(files.keys() - measured.keys())
        elsewhere = [path for path in absent if _is_for_elsewhere(path, build.manifest, included)]
        sizes = {path: len(files[path].lines) for path in set(absent).difference(elsewhere)}
        functions = [one for path, lines in measured.items() for one in by_function(files[path], lines)]
        harnesses = StuckHarnesses(runner, index, measured, functions)
        found = list(obstacles.unbuilt(build.manifest, sizes, files, harnesses.lines_behind))
        found += harnesses.obstacles() if was_fuzzed else ()
    return NativeSurvey(measured, elsewhere, drivers, found)


def _is_for_elsewhere(path: str, manifest: Manifest, included: set[str]) -> bool:
    """Return whether a file that is not in the build has no place in any build on this platform."""
    if path in manifest.own:
        return False
    if not path.endswith(tree.SOURCES) and os.path.basename(path) in included:
        return True  # The preprocessor passed over its #include.
    # Words such as `win` or `arm` have other meanings too, so they count only if a working build leaves the file out.
    if path in manifest.left_out and tree.may_name_platform(path):
        return True
    return tree.names_other_system(path) or bool(_HEADER_OF_OTHER_PLATFORM.search(manifest.failures.get(path, "")))
