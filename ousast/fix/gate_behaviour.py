"""The gate `behaviour`: checks that the inputs which ran clean before the patch still do what they did.

Generated drivers print nothing, so three things are compared: what a program prints, the branches that a driver takes
(which show what the library returned to it), and the code that all the inputs reach together.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path
from typing import NamedTuple

from ousast.findings.sampling import batches
from ousast.fix.checks import Refuted, Unchecked, quoted
from ousast.fix.patch import FileChanges
from ousast.runners.corpus import Corpus, members
from ousast.runners.crash import TREE, Frame
from ousast.runners.harness import Harness, Origin
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import Build, NativeHarness, Variant, native
from ousast.runners.native.diagnosis import Diagnosis
from ousast.runners.native.execution import SANITIZER_OPTIONS, edge_addresses, sanitizer_environment
from ousast.runners.native.runner import NativeRunner
from ousast.runners.native.symbols import symbolize
from ousast.runners.rate import SAMPLED_RUNS
from ousast.runners.runner import Trial
from ousast.sandbox.job import Job, Limits

_INPUTS_FOR_THE_FIRST = 400
_INPUTS_FOR_OTHERS = 60
_MOST_HARNESSES = 8
_MOST_PRINTS = 100
_MOST_LINES_LOST = 4
"""How many lines the old inputs may stop reaching before the patch fails.

Even a correct fix loses a few: a new check can bypass an old error path, or move the start of a basic block.
"""
_PRINT_EACH = (
    'for input in inputs.*; do cp "$input" inputs; ./harness "$@" -- "0:$(wc -c <inputs)" >"out.$input"; '
    "rm -rf case.0; done"
)
# These macros make a result visible in the edge counters, which every trial reports anyway. They divide an integer by
# 251, and take a branch for each bit of the remainder.
_MACROS = r"""
static volatile int ousast_noted;
#define OUSAST_BIT(bit) if (ousast_remainder >> bit & 1) ousast_noted = bit;
#define OUSAST_IS_INTEGER(...) (__builtin_classify_type(__VA_ARGS__) >= 1 && __builtin_classify_type(__VA_ARGS__) <= 4)
#define OUSAST_NOTE(...) do { \
    unsigned ousast_remainder = (unsigned long long)__builtin_choose_expr( \
        OUSAST_IS_INTEGER(__VA_ARGS__), (__VA_ARGS__), ((void)(__VA_ARGS__), 0)) % 251; \
    OUSAST_BIT(0) OUSAST_BIT(1) OUSAST_BIT(2) OUSAST_BIT(3) OUSAST_BIT(4) OUSAST_BIT(5) OUSAST_BIT(6) OUSAST_BIT(7) \
} while (0)
#define OUSAST_NOTED(...) ({ __auto_type ousast_result = (__VA_ARGS__); OUSAST_NOTE(ousast_result); ousast_result; })
"""
_CALL = r"(?!ousast_)[\w:.>-]+\(.*\)"
_REWRITES = (
    (r"^#pragma clang attribute .*", ""),  # This pragma keeps a driver's own branches out of the coverage.
    (rf"^( +)({_CALL});$", r"\1OUSAST_NOTE(\2);"),
    (rf"^( +if \()({_CALL})( [<>=!]+ -?\d+\) {{)$", r"\1OUSAST_NOTED(\2)\3"),
)


class Edge(NamedTuple):
    place: Frame
    number: int
    """Tells apart the coverage edges that share one place in the source, since a macro can expand to many."""


class Observation(NamedTuple):
    """What one run of an input shows from outside: the branches that its driver took, and what it printed."""

    driver_edges: frozenset[Edge]
    """The edges that the trial took in the driver's own code."""
    printed: bytes | None


class CleanSample(NamedTuple):
    """The inputs of one harness that run without a crash before the patch, with what each of them did."""

    harness: NativeHarness
    observations: dict[bytes, Observation]
    reached: set[Frame]
    """The places in the target that these inputs reach together."""


class Behaviour:
    """Records what the fuzzer's saved inputs do before any patch, and compares each patched build with that."""

    def __init__(self, before: NativeRunner, corpus: Corpus, first: Sequence[NativeHarness]) -> None:
        self._before = before
        self._corpus = corpus
        self._harnesses = list(dict.fromkeys([*first, *before.trusted]))[:_MOST_HARNESSES]
        self._observer = _Observer(before)

    def compare(self, after: NativeRunner, changes: FileChanges) -> str:
        if not (count := sum(len(sample.observations) for sample in self._samples)):
            raise Unchecked("The corpus has no input that runs clean, and alike each time. Audit for longer.")
        observer, reached = _Observer(after), set[Frame]()
        for harness, observations, _ in self._samples:
            trials = observer.run(list(observations), harness)
            for trial, old, new in zip(trials, observations.values(), observer.observe(trials), strict=True):
                is_patched = harness.unit.file.removeprefix(TREE) in changes
                # The edges of a driver that the patch has edited cannot be compared with its old edges.
                comparable = new._replace(driver_edges=old.driver_edges) if is_patched else new
                if (difference := _difference(trial, old, comparable)) and not self._is_unsteady(trial, old):
                    raise Refuted(f"In {harness.name}, the input {quoted(trial.data)} {difference}.")
            reached |= observer.reached(trials)
        _check_reach({place for sample in self._samples for place in sample.reached}, reached, changes)
        observed = [old for sample in self._samples for old in sample.observations.values()]
        seen = sum(1 for old in observed if old.driver_edges or old.printed)
        return f"{count:,} old inputs run clean and reach the same code. The {seen:,} whose results show give the same."

    def _is_unsteady(self, trial: Trial, old: Observation) -> bool:
        """Return whether the input sometimes behaves differently even without the patch, as with a random seed."""
        for size in batches(SAMPLED_RUNS):
            runs = self._observer.run([trial.data] * size, trial.harness)
            if any(map(_difference, runs, repeat(old), self._observer.observe(runs))):
                return True
        return False

    @cached_property
    def _samples(self) -> list[CleanSample]:
        sizes = [_INPUTS_FOR_THE_FIRST, *[_INPUTS_FOR_OTHERS] * _MOST_HARNESSES]
        return [self._sample(harness, size) for harness, size in zip(self._harnesses, sizes, strict=False)]

    def _sample(self, harness: NativeHarness, size: int) -> CleanSample:
        """Record what up to `size` saved inputs do on the unpatched build.

        Each is run twice, and is left out if it crashes or the two runs differ, as when it depends on the clock.
        """
        observer = self._observer
        paths = {path.name: path for path in (*members(self._corpus.shared), *members(self._corpus.own(harness)))}
        inputs = [paths[name].read_bytes() for name in sorted(paths)[:size]]
        first = [trial for trial in observer.run(inputs, harness) if trial.is_clean]
        second = observer.run([trial.data for trial in first], harness)
        pairs = zip(first, second, observer.observe(first), observer.observe(second), strict=True)
        steady = [(trial, old) for trial, again, old, new in pairs if trial == again and old == new]
        observations = {trial.data: old for trial, old in steady}
        return CleanSample(harness, observations, observer.reached([trial for trial, _ in steady]))


class _Observer:
    def __init__(self, runner: NativeRunner) -> None:
        self._runner = runner
        self._edges: dict[str, list[Edge | None]] = {}

    def run(self, inputs: Sequence[bytes], harness: Harness) -> list[Trial]:
        return [trial for (trial,) in self._runner.run(inputs, [harness])]

    def observe(self, trials: Sequence[Trial]) -> Iterator[Observation]:
        printed = self._printed(trials[:_MOST_PRINTS]) if trials and trials[0].harness.origin is Origin.PROGRAM else {}
        for trial in trials:
            driver_edges = (edge for edge in self._edges_taken(trial) if edge.place.path == trial.harness.file)
            yield Observation(frozenset(driver_edges), printed.get(trial.data))

    def reached(self, trials: Sequence[Trial]) -> set[Frame]:
        return {place for trial in trials for place, _ in self._edges_taken(trial) if place.in_target}

    def _edges_taken(self, trial: Trial) -> Iterator[Edge]:
        runner, name = self._runner, native(trial.harness).binary
        if name not in self._edges:
            path = binary(runner.build, native(trial.harness), Variant.EXACT, runner.sandbox)
            addresses, cache = edge_addresses(path, runner.sandbox), Diagnosis(runner.build, (), runner.sandbox).cache
            frames = symbolize(path, addresses, cache, runner.sandbox)
            self._edges[name] = list(_numbered([next(iter(frames[address]), None) for address in addresses]))
        return filter(None, compress(self._edges[name], trial.hits))

    def _printed(self, trials: Sequence[Trial]) -> dict[bytes, bytes | None]:
        runner, harness = self._runner, native(trials[0].harness)
        files = {f"inputs.{number}": trial.data for number, trial in enumerate(trials)}
        job = Job(
            ["sh", "-c", _PRINT_EACH, "sh", str(runner.settings.timeout), harness.name],
            {"harness": binary(runner.build, harness, Variant.EXACT, runner.sandbox)},
            files,
            sanitizer_environment(f"{SANITIZER_OPTIONS}:symbolize=0"),
            limits=Limits(seconds=10 + (runner.settings.timeout + 2) * len(trials)),
        )
        with runner.sandbox.run(job) as result:
            return {data: result.read(f"out.{name}") for name, data in files.items()}


def _numbered(places: Sequence[Frame | None]) -> Iterator[Edge | None]:
    seen = Counter[Frame | None]()
    for place in places:
        seen[place] += 1
        yield place and Edge(place, seen[place])


def _difference(trial: Trial, old: Observation, new: Observation) -> str | None:
    if not trial.is_clean:
        return f"ran clean before, and now ends in {trial.crash.kind if trial.crash else 'a signal'}"
    if old.printed is not None and new.printed is not None and old.printed != new.printed:
        return f"printed {quoted(old.printed)}, and now prints {quoted(new.printed)}"
    if old.driver_edges != new.driver_edges:
        return "gets another result from the code that is called"
    return None


def _check_reach(before: set[Frame], after: set[Frame], changes: FileChanges) -> None:
    """Raise Refuted if the old inputs reach much less code after the patch. Lines that it edits do not count."""
    moved = {path: change.kept_lines() for path, change in changes.items()}
    lines, functions = {(place.file, place.line) for place in after}, {place.function for place in after}
    lost: dict[tuple[str, int], str] = {}
    for place in sorted(before):
        line = moved[place.file].get(place.line) if place.file in moved else place.line
        if line and (place.file, line) not in lines:
            lost[place.file, line] = place.function
    if unreached := sorted(set(lost.values()) - functions):
        raise Refuted(f"No old input reaches {', '.join(unreached[:5])} any more.")
    if len(lost) > _MOST_LINES_LOST:
        places = ", ".join(f"{file}:{line}" for file, line in sorted(lost)[:5])
        raise Refuted(f"The old inputs no longer reach {len(lost)} branches, such as {places}.")


def expose_results(build: Build) -> None:
    """Rewrite the generated drivers to branch on what the library returns, so that coverage reveals those values.

    The drivers' line numbers stay the same.
    """
    _rewrite(build.folder / "runtime/driver.h", r"\Z", _MACROS.replace("\\", r"\\"))
    for harness in build.manifest.harnesses:
        for pattern, replacement in _REWRITES if harness.origin is Origin.RULE else ():
            _rewrite(build.folder / harness.unit.file, pattern, replacement)


def _rewrite(path: Path, pattern: str, replacement: str) -> None:
    text = path.read_text(errors="surrogateescape")
    path.write_text(re.sub(pattern, replacement, text, flags=re.MULTILINE), errors="surrogateescape")
