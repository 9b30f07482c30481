"""Whether the inputs that ran clean before still do what they did.

Generated drivers print nothing, so three things are compared: what a program prints, the way that a driver takes
(which shows what the library returned to it), and the code that all the inputs reach between them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, repeat
from typing import NamedTuple

from ousast.findings.sampling import batches
from ousast.fix.checks import Refuted, Unchecked, quoted
from ousast.fix.patch import FileChanges
from ousast.runners.corpus import Corpus, members
from ousast.runners.crash import TREE, Frame
from ousast.runners.native.build.cache import binary
from ousast.runners.native.build.manifest import NativeHarness, Variant, native
from ousast.runners.native.diagnosis import Diagnosis
from ousast.runners.native.execution import SANITIZER_OPTIONS, edge_addresses, sanitizer_environment
from ousast.runners.native.runner import NativeRunner
from ousast.runners.native.symbols import symbolize
from ousast.runners.rate import SAMPLED_RUNS
from ousast.runners.runner import Harness, Origin, Trial
from ousast.sandbox.job import Job, Limits

_INPUTS_FOR_THE_FIRST = 400
_INPUTS_FOR_OTHERS = 60
_MOST_HARNESSES = 8
_MOST_PRINTS = 100
# A new check can leave an old error path unused, and a new statement can take over the start of a block.
_LINES_A_FIX_MAY_IDLE = 4
_PRINT_EACH = (
    'for input in inputs.*; do cp "$input" inputs; ./harness "$@" -- "0:$(wc -c <inputs)" >"out.$input"; '
    "rm -rf case.0; done"
)


class Edge(NamedTuple):
    place: Frame
    number: int
    """Among those at that place, as a macro has many."""


class Conduct(NamedTuple):
    way: frozenset[Edge]
    """The driver's own branches."""
    printed: bytes | None


class CleanRun(NamedTuple):
    harness: NativeHarness
    conduct: dict[bytes, Conduct]
    reached: set[Frame]


class Behaviour:
    def __init__(self, before: NativeRunner, corpus: Corpus, first: Sequence[NativeHarness]) -> None:
        self._before = before
        self._corpus = corpus
        self._harnesses = list(dict.fromkeys([*first, *before.trusted]))[:_MOST_HARNESSES]
        self._observer = _Observer(before)

    def compare(self, after: NativeRunner, changes: FileChanges) -> str:
        if not (count := sum(len(sample.conduct) for sample in self._samples)):
            raise Unchecked("The corpus has no input that runs clean, and alike each time. Audit for longer.")
        observer, reached = _Observer(after), set[Frame]()
        for harness, conduct, _ in self._samples:
            trials = observer.run(list(conduct), harness)
            for trial, old, new in zip(trials, conduct.values(), observer.conduct(trials), strict=True):
                is_patched = harness.unit.file.removeprefix(TREE) in changes
                if difference := _difference(trial, old, new._replace(way=old.way) if is_patched else new):
                    if self._is_unsteady(trial, old):
                        continue
                    raise Refuted(f"In {harness.name}, the input {quoted(trial.data)} {difference}.")
            reached |= observer.reached(trials)
        _check_reach({place for sample in self._samples for place in sample.reached}, reached, changes)
        seen = sum(bool(one.way or one.printed) for sample in self._samples for one in sample.conduct.values())
        return f"{count:,} old inputs run clean and reach the same code. The {seen:,} whose results show give the same."

    def _is_unsteady(self, trial: Trial, old: Conduct) -> bool:
        """Whether the input sometimes does something else without the patch too, as it may with a random seed."""
        for size in batches(SAMPLED_RUNS):
            runs = self._observer.run([trial.data] * size, trial.harness)
            if any(map(_difference, runs, repeat(old), self._observer.conduct(runs))):
                return True
        return False

    @cached_property
    def _samples(self) -> list[CleanRun]:
        sizes = [_INPUTS_FOR_THE_FIRST, *[_INPUTS_FOR_OTHERS] * _MOST_HARNESSES]
        return [self._sample(harness, size) for harness, size in zip(self._harnesses, sizes, strict=False)]

    def _sample(self, harness: NativeHarness, size: int) -> CleanRun:
        """An input is run twice, since one that depends on the clock or on addresses can show nothing."""
        observer = self._observer
        paths = {path.name: path for path in (*members(self._corpus.shared), *members(self._corpus.own(harness)))}
        inputs = [paths[name].read_bytes() for name in sorted(paths)[:size]]
        first = [trial for trial in observer.run(inputs, harness) if trial.is_clean]
        second = observer.run([trial.data for trial in first], harness)
        pairs = zip(first, second, observer.conduct(first), observer.conduct(second), strict=True)
        steady = [(one, old) for one, two, old, new in pairs if one == two and old == new]
        conduct = {trial.data: old for trial, old in steady}
        return CleanRun(harness, conduct, observer.reached([trial for trial, _ in steady]))


class _Observer:
    def __init__(self, runner: NativeRunner) -> None:
        self._runner = runner
        self._edges: dict[str, list[Edge | None]] = {}

    def run(self, inputs: Sequence[bytes], harness: Harness) -> list[Trial]:
        return [trial for (trial,) in self._runner.run(inputs, [harness])]

    def conduct(self, trials: Sequence[Trial]) -> Iterator[Conduct]:
        printed = self._printed(trials[:_MOST_PRINTS]) if trials and trials[0].harness.origin is Origin.PROGRAM else {}
        for trial in trials:
            way = (edge for edge in self._passed(trial) if edge.place.path == trial.harness.file)
            yield Conduct(frozenset(way), printed.get(trial.data))

    def reached(self, trials: Sequence[Trial]) -> set[Frame]:
        return {place for trial in trials for place, _ in self._passed(trial) if place.in_target}

    def _passed(self, trial: Trial) -> Iterator[Edge]:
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


def _difference(trial: Trial, old: Conduct, new: Conduct) -> str | None:
    if not trial.is_clean:
        return f"ran clean before, and now ends in {trial.crash.kind if trial.crash else 'a signal'}"
    if old.printed is not None and new.printed is not None and old.printed != new.printed:
        return f"printed {quoted(old.printed)}, and now prints {quoted(new.printed)}"
    if old.way != new.way:
        return "gets another result from the code that is called"
    return None


def _check_reach(before: set[Frame], after: set[Frame], changes: FileChanges) -> None:
    """Only lines that the patch left as they were can be missed."""
    moved = {path: change.kept_lines() for path, change in changes.items()}
    lines, functions = {(place.file, place.line) for place in after}, {place.function for place in after}
    lost: dict[tuple[str, int], str] = {}
    for place in sorted(before):
        line = moved[place.file].get(place.line) if place.file in moved else place.line
        if line and (place.file, line) not in lines:
            lost[place.file, line] = place.function
    if idle := sorted(set(lost.values()) - functions):
        raise Refuted(f"No old input reaches {', '.join(idle[:5])} any more.")
    if len(lost) > _LINES_A_FIX_MAY_IDLE:
        places = ", ".join(f"{file}:{line}" for file, line in sorted(lost)[:5])
        raise Refuted(f"The old inputs no longer reach {len(lost)} branches, such as {places}.")
