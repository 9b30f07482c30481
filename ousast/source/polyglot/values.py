"""Tracks values inside one function. A "value" here is the list of places that some data may have come from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from ousast.source.polyglot.model import Hazard, Invocation, Routine, Taint, Value
from ousast.source.polyglot.rules import Meaning

_MOST_ORIGINS = 8
_FAINTEST = 0.15
_PRIORITY = {"request": 0, "outside": 1, "parameter": 1, "field": 2, "result": 3}
_MOST_HAZARDS = 200

Arguments = Mapping[int | str, Value]


def merged(values: Iterable[Value]) -> Value:
    """Combine the origins of several values into one value. Of two entries for one origin, keep the more dangerous."""
    present = [value for value in values if value]
    if len(present) < 2:
        return present[0] if present else ()
    worst: dict[tuple[object, ...], Taint] = {}
    for value in present:
        for taint in value:
            rival = worst.setdefault(taint[:4], taint)
            if rival is not taint and _danger(taint) > _danger(rival):
                worst[taint[:4]] = taint
    return sorted(worst.values(), key=lambda taint: (_PRIORITY[taint.kind], -taint.weight))[:_MOST_ORIGINS]


def weakened(value: Value, share: float) -> Value:
    return [taint._replace(weight=weight) for taint in value if (weight := round(taint.weight * share, 2)) >= _FAINTEST]


def built(value: Value) -> Value:
    return [taint if taint.built else taint._replace(built=True) for taint in value]


def _danger(taint: Taint) -> tuple[int, bool, float]:
    return -len(taint.safe_for), taint.built, taint.weight


class Variables:
    """Tracks where each variable's value may come from.

    An assignment replaces the origins until the end of its block. After that both old and new count, since the block
    may not have run.
    """

    def __init__(self, outer: "Variables | None" = None) -> None:
        self.values: dict[str, Value] = dict(outer.values) if outer else {}
        self.types: dict[str, str] = dict(outer.types) if outer else {}
        self._replaced: list[dict[str, Value]] = [{}]

    def assign(self, name: str, value: Value) -> None:
        self._replaced[-1].setdefault(name, self.values.get(name, ()))
        self.values[name] = [taint if taint.variable else taint._replace(variable=name) for taint in value]

    def extend(self, name: str, value: Value) -> None:
        self.assign(name, merged([self.values.get(name, ()), value]))

    @contextmanager
    def block(self) -> Iterator[None]:
        self._replaced.append({})
        yield
        for name, old in self._replaced.pop().items():
            self._replaced[-1].setdefault(name, old)
            self.values[name] = merged([old, self.values.get(name, ())])

    @contextmanager
    def shadowed(self, names: Sequence[str], value: Value) -> Iterator[None]:
        hidden = {name: self.values[name] for name in names if name in self.values}
        self.values |= dict.fromkeys(names, value)
        yield
        for name in names:
            self.values.pop(name, None)
        self.values |= hidden


class RoutineState:
    """The function that is being analysed, with its variables and the calls that were found in it so far."""

    def __init__(self, number: int, routine: Routine, text: str, prefix: str, outer: "RoutineState | None") -> None:
        self.number = number
        self.routine = routine
        self.calls: list[Invocation] = []
        self.prefix = prefix
        """The prefix, such as `outer::`, for the names that are defined within this function."""
        self.variables: Variables = Variables(outer.variables if outer else None)
        self.contains = cache(lambda pattern: re.search(pattern, text) is not None)

    def note_sinks(self, meaning: Meaning, callee: str, line: int, text: Callable[[], str], given: Arguments) -> None:
        for sink in meaning.sinks:
            chosen = (value for key, value in given.items() if key in sink.arguments or "*" in sink.arguments)
            value = [taint for taint in merged(chosen) if sink.family not in taint.safe_for]
            if not value or len(self.routine.hazards) == _MOST_HAZARDS:
                continue
            if re.search(sink.when, text()) and not re.search(sink.unless, text()) and self.contains(sink.within):
                label = sink.label.format(callee)
                self.routine.hazards.append(Hazard(sink.family, line, label, sink.weight, sink.built, value))

    def note_return(self, value: Value) -> None:
        """Record where a returned value comes from. Parameters are left out, as the caller tracks what it passed in."""
        fetched = [taint for taint in value if taint.kind != "parameter"]
        self.routine.returns[:] = merged([self.routine.returns, fetched])


def sanitised(meaning: Meaning, text: Callable[[], str], value: Value) -> Value:
    for sanitiser in meaning.sanitisers:
        if value and re.search(sanitiser.when, text()):
            if not sanitiser.families:
                return ()
            value = [taint._replace(safe_for=sorted({*taint.safe_for, *sanitiser.families})) for taint in value]
    return value
