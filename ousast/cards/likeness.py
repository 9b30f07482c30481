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
    """The line of `function` that is most like the searched code, within the part of it that matches best."""
    share: float
    """How much of the searched code that part has, from 0 to 1. Rare sequences of tokens count for more."""


def traits(lines: Iterable[str]) -> set[int]:
    return set().union(*_traits_by_line(lines))


def _traits_by_line(lines: Iterable[str]) -> Iterator[set[int]]:
    """Yield the traits of each line, which are hashes of its short sequences of source tokens.

    All variables are given one name first. Calls, fields and constants keep theirs.
    """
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
        """Return the functions that resemble the lines in `pattern`, the most alike first.

        Very short code matches none.
        """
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
        """Return the place in this function that is most like the lines in `pattern`."""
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
