"""Measures how much of a tree's C and C++ ran during fuzzing, and explains why the rest did not run."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

from ousast.coverage import obstacles
from ousast.coverage.figures import FunctionCoverage, by_function, lines_in
from ousast.coverage.native import blocks_of, compiled_lines, lines_on_this_platform, lines_run
from ousast.coverage.obstacles import ADD_A_DRIVER, Obstacle, command_line_remedy, some_of
from ousast.coverage.product import NATIVE, Product
from ousast.runners.crash import TREE
from ousast.runners.harness import Origin
from ousast.runners.measured import FileLines, Measured
from ousast.runners.native.build.manifest import Dropped, Manifest, NativeHarness, Variant
from ousast.runners.native.execution import printed
from ousast.runners.native.runner import NativeRunner
from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.c.call_graph import CallGraph
from ousast.source.c.reader import CFacts
from ousast.source.caps import clip
from ousast.source.facts import Function

_HEADER_OF_OTHER_PLATFORM = re.compile(
    r"(?i)'(windows|winsock2?|ws2tcpip|winbase|windef|tchar|conio|direct|dos|os2|sys/event"
    r"|(mach|mach-o|CoreFoundation|CoreServices|IOKit)/\w+)\.h' file not found"
)
_STUCK_BELOW = 0.2
"""A harness is stuck if less than this share of the code that it leads to ran."""
_FEWEST_LINES = 3
"""Code that never ran is reported only if it has at least this many lines."""
_LEAVES = re.compile(r"\b(return|goto|throw|_?exit|abort)\b")
_PRINTING_SECONDS = 0.25
_WIDTH = 100
_MORE_TIME = "Run it again, since builds are kept, or raise --wall."


class NativeSurvey(NamedTuple):
    measured: Measured
    """For each file that went into the build, its lines of code and which of them ran."""
    elsewhere: list[str]
    """The files that are for other platforms."""
    drivers: list[str]
    """The tree's own libFuzzer drivers."""
    obstacles: list[Obstacle]


def survey(product: Product, built: NativeRunner, sandbox: Sandbox, *, was_fuzzed: bool) -> NativeSurvey:
    """Measure which lines of a build ran, and explain why the rest did not.

    Pass a fresh `sandbox`, since the audit's own may have been stopped.
    """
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
        harnesses = _StuckHarnesses(runner, index, measured, functions)
        found = list(obstacles.unbuilt(build.manifest, sizes, files, harnesses.lines_behind))
        found += harnesses.obstacles() if was_fuzzed else ()
    return NativeSurvey(measured, elsewhere, drivers, found)


def _is_for_elsewhere(path: str, manifest: Manifest, included: set[str]) -> bool:
    """Return whether a file that was not compiled is meant for another platform."""
    if path in manifest.own:
        return False
    if not path.endswith(tree.SOURCES) and os.path.basename(path) in included:
        return True  # The preprocessor passed over its #include.
    # Words such as `win` or `arm` have other meanings too, so they count only if a working build leaves the file out.
    if path in manifest.left_out and tree.may_name_platform(path):
        return True
    return tree.names_other_system(path) or bool(_HEADER_OF_OTHER_PLATFORM.search(manifest.failures.get(path, "")))


class _Barrier(NamedTuple):
    """A place that a harness never gets past. Of all such places, it is the one with the most unrun code beyond it."""

    file: str
    last_run: int
    first_missed: int
    is_final: bool
    """Whether execution leaves the function at `last_run`, as with `return` or a call that never returns."""


class _StuckHarnesses:
    """Explains the code that was built and never ran: which harness is stuck where, and what no harness leads to."""

    def __init__(
        self, runner: NativeRunner, index: CFacts, measured: Measured, functions: Iterable[FunctionCoverage]
    ) -> None:
        """The runner's sandbox must not have been stopped. `functions` has the coverage of each compiled function."""
        self._runner = runner
        self._index = index
        self._measured = measured
        self._functions = {one.function: one for one in functions}
        self._graph = CallGraph(index)
        self._text = cache(partial(access.own_lines, runner.tree))
        self._sorted_code = cache(lambda file: sorted(measured[file].code))
        self._function_at = cache(index.function_at)

    def obstacles(self) -> Iterator[Obstacle]:
        served: set[Function] = set()
        unfuzzed: list[NativeHarness] = []
        stuck: dict[_Barrier, list[tuple[int, NativeHarness]]] = defaultdict(list)
        for harness in self._runner.harnesses:
            entered = self._entered(harness)
            behind = self._graph.behind([*entered, *self._entries(harness)])
            served |= behind
            missed, ran = self._missed(behind), self._ran(behind)
            is_stuck = missed >= _FEWEST_LINES and ran < _STUCK_BELOW * (missed + ran)
            if not self._runner.coverage.measured(harness):
                unfuzzed.append(harness)
            elif not entered and missed:
                yield Obstacle(
                    f"The harness {harness.name} ends before any of its lines is recorded.", ADD_A_DRIVER, missed
                )
            elif is_stuck and (barrier := self._barrier(entered)):
                stuck[barrier].append((missed, harness))
        for barrier, group in stuck.items():
            yield self._stuck(barrier, sorted(group, reverse=True))
        if unfuzzed and len(unfuzzed) == len(self._runner.harnesses):
            what = "The time ran out before any harness had run."
            yield Obstacle(what, _MORE_TIME, self._missed(self._functions))
            return
        yield from self._unfuzzed(unfuzzed)
        # A dropped program that is not product code, such as a build tool, is not worth reporting.
        lost = [
            one
            for one in self._runner.build.manifest.dropped
            if one.harness.origin is not Origin.PROGRAM or self._entries(one.harness)
        ]
        dropped = {one: self._graph.behind(self._entries(one.harness)) for one in lost}
        if lost:
            behind_each = {one: self._missed(code) for one, code in dropped.items()}
            yield from obstacles.dropped(behind_each, self._never_entered(lost), set(self._index.names()))
        yield from self._unserved(served.union(*dropped.values()))

    def lines_behind(self, paths: Container[str]) -> int:
        """Count the lines that never ran in the compiled functions which the files at `paths` call, directly or not."""
        return self._missed(self._graph.behind(one for one in self._graph.functions if one.file in paths))

    def _entries(self, harness: NativeHarness) -> list[Function]:
        """Return the functions at which the harness may start. For a program, that is the `main` in its own file."""
        named = (function for function in self._index.definitions(harness.entry) if function in self._functions)
        return [one for one in named if not harness.unit.file.startswith(TREE) or TREE + one.file == harness.unit.file]

    def _entered(self, harness: NativeHarness) -> set[Function]:
        blocks = blocks_of([harness], self._runner, self._runner.coverage)
        hit = ((file, line) for file, starts in blocks.items() for line, ran in starts.items() if ran)
        return set(filter(None, (self._function_at(*place) for place in hit)))

    def _ran(self, functions: Iterable[Function]) -> int:
        return sum(self._functions[one].lines_reached for one in functions if one in self._functions)

    def _missed(self, functions: Iterable[Function]) -> int:
        known = (self._functions[one] for one in functions if one in self._functions)
        return sum(one.lines - one.lines_reached for one in known)

    def _barrier(self, entered: set[Function]) -> _Barrier | None:
        weights: dict[tuple[Function, int], int] = {}
        for function in entered & self._functions.keys():
            lines, calls = self._measured[function.file], self._index.calls(function)
            for has_run, group in groupby(self._code_lines(function), lines.reached.__contains__):
                if not has_run:
                    stretch = list(group)
                    names = {call.callee for call in calls if stretch[0] <= call.line <= stretch[-1]}
                    callees = [callee for name in names for callee in self._index.definitions(name)]
                    beyond = self._graph.behind(callees, stop_at=entered)
                    weights[function, stretch[0]] = len(stretch) + self._missed(beyond)
        return self._barrier_before(*max(sorted(weights), key=weights.__getitem__), entered) if weights else None

    def _barrier_before(self, function: Function, first_missed: int, entered: set[Function]) -> _Barrier:
        ran = [at for at in self._code_lines(function) if at in self._measured[function.file].reached]
        last_run = max(
            (at for at in ran if at < first_missed and self._is_statement(function, at)), default=first_missed
        )
        if _LEAVES.search(self._code(function.file, last_run)):
            return _Barrier(function.file, last_run, first_missed, is_final=True)
        # A block counts as run to its end, although a call in it may have ended the program.
        calls = (call for call in self._index.calls(function) if call.line <= last_run)
        made = [call.line for call in calls if not entered.isdisjoint(self._index.definitions(call.callee))]
        if made and max(ran, default=0) < first_missed:
            return _Barrier(function.file, max(made), first_missed, is_final=True)
        return _Barrier(function.file, last_run, first_missed, is_final=False)

    def _code_lines(self, function: Function) -> Sequence[int]:
        return lines_in(function, self._sorted_code(function.file))

    def _is_statement(self, function: Function, line: int) -> bool:
        return self._code(function.file, line).strip("{} ") not in ("", "else")

    def _code(self, file: str, line: int) -> str:
        return " ".join("".join(self._text(file)[line - 1 : line]).split())

    def _stuck(self, barrier: _Barrier, group: list[tuple[int, NativeHarness]]) -> Obstacle:
        missed, harness = group[0]
        last = self._code(barrier.file, barrier.last_run)
        if barrier.is_final:
            where = f"never gets past `{clip(last, _WIDTH)}` at {barrier.file}:{barrier.last_run}"
        else:
            where = f"gets to `{clip(last, _WIDTH)}` and never to {barrier.file}:{barrier.first_missed}"
        others = f", like {len(group) - 1} more," if group[1:] else ""
        words = self._printed(harness, barrier)
        prints = f', and prints "{clip(words, _WIDTH)}"' if words else ""
        if harness.origin is Origin.PROGRAM:
            remedy = f"{command_line_remedy(harness.name).rstrip('.')}, or valid inputs with `seeds`."
        else:
            remedy = 'Give it valid inputs with `seeds = ["FOLDER"]`, or add a libFuzzer driver to the tree.'
        kind = "program" if harness.origin is Origin.PROGRAM else "harness"
        return Obstacle(f"The {kind} {harness.name}{others} {where}{prints}.", remedy, missed)

    def _printed(self, harness: NativeHarness, barrier: _Barrier) -> str:
        """Run the harness on the input that came nearest to where it is stuck, and return its first printed line."""
        reached = self._runner.coverage.reached(harness, self._runner.edges(harness))
        near = {at.line: how.input for at, how in reached if at.file == barrier.file and at.line <= barrier.last_run}
        data = self._runner.corpus.find(harness, near[max(near)]) if near else None
        binary = self._runner.build.binary_path(harness, Variant.EXACT)
        output = printed(binary, harness, data or b"", _PRINTING_SECONDS, self._runner.sandbox)
        return next((" ".join(line.split()) for line in output.splitlines() if re.search(r"[A-Za-z]{2}", line)), "")

    def _unfuzzed(self, harnesses: list[NativeHarness]) -> Iterator[Obstacle]:
        entries = [entry for harness in harnesses for entry in self._entries(harness)]
        if missed := self._missed(self._graph.behind(entries)):
            what = f"The time ran out before these harnesses had run: {some_of([one.name for one in harnesses])}."
            yield Obstacle(what, _MORE_TIME, missed)

    def _never_entered(self, dropped: Iterable[Dropped]) -> Mapping[Dropped, str]:
        """For each harness that the build dropped, return its entry function as FILE:FUNCTION if that never ran."""
        entries = {one: self._entries(one.harness) for one in dropped}
        return {one: f"{own[0].file}:{own[0].name}" for one, own in entries.items() if own and not self._ran(own)}

    def _unserved(self, served: set[Function]) -> Iterator[Obstacle]:
        idle = [one for one in self._functions.values() if not one.lines_reached and one.function not in served]
        if (lines := sum(one.lines for one in idle)) >= _FEWEST_LINES or (idle and not served):
            names = list(dict.fromkeys(one.function.name for one in sorted(idle, key=lambda one: -one.lines)))
            yield Obstacle(f"No harness leads to {some_of(names)}.", ADD_A_DRIVER, lines)
