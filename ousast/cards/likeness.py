"""Finds code that resembles a few given lines, whatever its variables are called."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from ousast.source.facts import Function

_RUN = 4
_FEWEST_TRAITS = 6
_EXAMINED = 24
_SLACK_LINES = 4
_LITERAL = re.compile(r"""'(?:\\.|[^'\\])+'|"(?:\\.|[^"\\])*\"""")
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|//.*")
_TOKEN = re.compile(r"\w+|->|\+\+|--|[-+=!<>]=|&&|\|\||<<|>>|[^\s{}]")
_VARIABLE = re.compile(r"(?<![\w.])(?<!->)(?!(?:return|goto|break|continue|else|case|sizeof)\b)[a-z_]\w*\b(?!\s*\()")


class Match(NamedTuple):
    function: Function
    line: int
    """The line that has most in common with the pattern, within the stretch that is most alike."""
    share: float
    """The share of the pattern's traits that this stretch holds. Rare traits count for more."""


def traits(lines: Iterable[str]) -> set[int]:
    return set().union(*_traits_by_line(lines))


def _traits_by_line(lines: Iterable[str]) -> Iterator[set[int]]:
    """A trait is a short run of tokens. Calls, fields and constants keep their names, variables lose theirs."""
    for line in lines:
        tokens = ["", *_TOKEN.findall(_VARIABLE.sub("_", _COMMENT.sub("", _LITERAL.sub("$", line))))]
        yield set(map(hash, zip(*(tokens[start:] for start in range(_RUN)), strict=False)))


class Likeness:
    def __init__(self, bodies: Mapping[Function, Sequence[str]]) -> None:
        self._bodies = bodies
        self._holders: dict[int, list[Function]] = defaultdict(list)
        for function, lines in bodies.items():
            for trait in traits(lines):
                self._holders[trait].append(function)

    def find(self, pattern: Sequence[str], least_share: float) -> list[Match]:
        """Return the functions that resemble the pattern, the most alike first. A very short pattern matches none."""
        wanted = traits(pattern)
        if len(wanted) < _FEWEST_TRAITS:
            return []
        held: dict[Function, float] = defaultdict(float)
        for trait in wanted:
            weight = self._weight({trait})
            for function in self._holders.get(trait, ()):
                held[function] += weight
        least_weight = least_share * self._weight(wanted)
        enough = (function for function, weight in held.items() if weight >= least_weight)
        likeliest = sorted(enough, key=lambda function: (-round(held[function], 6), function))[:_EXAMINED]
        matches = (self.within(function, pattern) for function in likeliest)
        return sorted((match for match in matches if match.share >= least_share), key=lambda match: -match.share)

    def within(self, function: Function, pattern: Sequence[str]) -> Match:
        """Return the stretch of this function that is most like the pattern."""
        wanted, span = traits(pattern), len(pattern) + _SLACK_LINES
        found = [line & wanted for line in _traits_by_line(self._bodies[function])]
        starts = [start for start, line in enumerate(found) if line]
        if not starts:
            return Match(function, function.first_line, 0)
        weights = {start: self._weight(set().union(*found[start : start + span])) for start in starts}
        best = max(starts, key=weights.__getitem__)
        line = max((at for at in starts if best <= at < best + span), key=lambda at: self._weight(found[at]))
        return Match(function, function.first_line + line, weights[best] / self._weight(wanted))

    def _weight(self, some: Set[int]) -> float:
        return math.fsum(math.log(1 + len(self._bodies) / max(1, len(self._holders.get(one, ())))) for one in some)
