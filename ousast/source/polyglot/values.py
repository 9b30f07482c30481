"""What operations do to the origins of a value, and which value each variable holds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ousast.source.polyglot.model import Taint, Value

_MOST_ORIGINS = 8
_FAINTEST = 0.15
_PRIORITY = {"request": 0, "outside": 1, "parameter": 1, "field": 2, "result": 3}


def merged(values: Iterable[Value]) -> Value:
    """Where one origin arrives by two ways, the more dangerous counts."""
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


def cleaned(value: Value, families: Sequence[str]) -> Value:
    return [taint._replace(safe_for=sorted({*taint.safe_for, *families})) for taint in value]


def _danger(taint: Taint) -> tuple[int, bool, float]:
    return -len(taint.safe_for), taint.built, taint.weight


class Variables:
    """An assignment replaces a value for the rest of its block. After the block, the old one is possible again."""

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
