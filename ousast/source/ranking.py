"""Scores the C and C++ functions by how much attention they deserve, and lists the reasons for each score."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ousast.formats import remembered
from ousast.sandbox.local import Sandbox
from ousast.source import tree
from ousast.source.c.call_graph import CallGraph
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function, Operation, Sink
from ousast.source.repository.history import past_fixes
from ousast.workspace import Target

# The points for nearness to an entry point: the most, the loss for each call in between, and the least.
_AT_ENTRY, _LESS_PER_CALL, _FAR_FROM_ENTRY = 20, 2, 10
# The points for each unchecked value and for each past fix, and how many of each are counted.
_PER_UNCHECKED, _MOST_UNCHECKED = 10, 3
_PER_FIX, _MOST_FIXES = 10, 3
_NEVER_RUN = 10
"""The points for a function that no input has run. One that has partly run gets them in proportion to the rest."""
_DANGER: dict[Operation, int] = {"copy": 4, "write": 4, "allocation": 2, "release": 2, "index": 1}
"""The weight of each kind of memory operation. A function's points for memory come from the sum, up to a maximum."""
_DANGER_PER_POINT, _MOST_FOR_DANGER = 4, 10
_OUTSIDE_PRODUCT = 0.1
"""The scores of tests, examples and vendored code are multiplied by this factor."""


class RankReason(NamedTuple):
    rule: str
    points: float
    text: str


class Ranked(NamedTuple):
    function: Function
    score: float
    """The sum of the points in `reasons`."""
    reasons: list[RankReason]


def danger(sinks: list[Sink]) -> float:
    """Return a score for the risk of these memory operations. It has no maximum, so such scores can be added up."""
    return sum(_DANGER[sink.operation] for sink in sinks) + _PER_UNCHECKED * len(_unchecked(sinks))


class Ranking:
    """Scores functions as of the index's last refresh. A score only decides what is examined first."""

    def __init__(self, target: Target, index: CFacts, sandbox: Sandbox) -> None:
        self._target = target
        self._index = index
        self._is_test = index.test_files()
        self._sinks = index.sinks()
        history = past_fixes(target, sandbox)
        self.history_gap = history.gap
        self._commits: dict[tuple[str, str], list[str]] = defaultdict(list)
        for commit, file, name, _ in history.fixes:
            files = {function.file for function in index.definitions(name) if function.name == name}
            # A function that has moved to another file keeps its fixes, if no other function has its name.
            if file in files or (len(files) == 1 and not (target.source / file).exists()):
                self._commits[file if file in files else files.pop(), name].append(commit)

    def weight(self, file: str) -> float:
        """Return the factor by which the scores of a file's functions are multiplied."""
        return _OUTSIDE_PRODUCT if self._is_test(file) or tree.is_vendored(file) else 1

    def sinks(self, function: Function) -> list[Sink]:
        return self._sinks.get(function, [])

    def risk(self, function: Function) -> float:
        """Return a score for a function's memory operations and past security fixes.

        Its distance from input is ignored.
        """
        return danger(self.sinks(function)) + sum(reason.points for reason in self._fixes(function))

    def best_first(self, unreached: Mapping[Function, float]) -> list[Ranked]:
        """Return every function with its score, best first.

        `unreached` gives the share of a function that no input has run, for the functions whose coverage is known.
        """
        with self._index.unchanging():
            functions = self._index.functions()
            key = self._index.content_key()
            ways = remembered(self._target.folder / "reach.json", key, lambda: CallGraph(self._index).distances())
        weights = {file: self.weight(file) for file in {function.file for function in functions}}
        rows = []
        for function, way in zip(functions, ways, strict=True):
            reasons = [_reach(way), *_code(self.sinks(function)), *self._fixes(function)]
            if share := unreached.get(function):
                reasons.append(RankReason("coverage", round(_NEVER_RUN * share, 2), f"{share:.0%} of it has never run"))
            total = sum(reason.points for reason in reasons)
            score = round(total * weights[function.file], 2)
            if weights[function.file] < 1:
                role = "test or example" if self._is_test(function.file) else "vendored"
                reasons.append(RankReason("role", round(score - total, 2), f"{role} code"))
            rows.append(Ranked(function, score, reasons))
        return sorted(rows, key=lambda row: -row.score)

    def _fixes(self, function: Function) -> list[RankReason]:
        commits = self._commits.get((function.file, function.name), [])
        return [RankReason("fix", _PER_FIX, f"fixed in {commit}") for commit in commits[:_MOST_FIXES]]


def _reach(way: tuple[int, str] | None) -> RankReason:
    if not way:
        return RankReason("reach", 0, "no path from an entry point was found")
    calls, entry = way
    text = f"{calls} call{'s' if calls > 1 else ''} from {entry}" if calls else "an entry point"
    return RankReason("reach", max(_AT_ENTRY - _LESS_PER_CALL * calls, _FAR_FROM_ENTRY), text)


def _code(sinks: list[Sink]) -> Iterator[RankReason]:
    if not sinks:
        return
    for line, operation, value in _unchecked(sinks)[:_MOST_UNCHECKED]:
        yield RankReason("unchecked", _PER_UNCHECKED, f"{operation} at line {line} uses `{value}` unchecked")
    counts = Counter(sink.operation for sink in sinks)
    points = sum(_DANGER[operation] * count for operation, count in counts.items()) / _DANGER_PER_POINT
    text = ", ".join(f"{count} {operation}" for operation, count in counts.items())
    yield RankReason("memory", min(points, _MOST_FOR_DANGER), f"memory operations: {text}")


def _unchecked(sinks: list[Sink]) -> list[Sink]:
    """Return the most dangerous memory operation for each unchecked input, sorted from most to least dangerous."""
    worst: dict[str, Sink] = {}
    for sink in sorted((sink for sink in sinks if sink.unchecked), key=lambda sink: -_DANGER[sink.operation]):
        worst.setdefault(sink.unchecked, sink)
    return list(worst.values())
