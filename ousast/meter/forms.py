"""The two formulas that map a base count onto a model's count. Each ends with the same two weights for overhead."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from ousast.meter.base import FRAMING, Count
from ousast.meter.fit import Vector, Weight
from ousast.meter.priors import TokenizerFamily

# The last two features: whether a measurement includes the fixed overhead, and whether it is of a cached part.
WHOLE, CACHED_PART, GROWTH = (1, 0), (1, 1), (0, 0)

_HIDDEN_TEXT = Weight(0, 600, 0, -100, 20_000)
_NOT_IN_CACHED_PART = Weight(0, 60, 0, -2_000, 200)
_LOWEST_RATIO, _HIGHEST_RATIO = 0.4, 8.0


class Form(NamedTuple):
    sizes: Callable[[Count], Vector]
    prior: Callable[[TokenizerFamily], Sequence[Weight]]

    def features(self, count: Count, extent: Vector) -> Vector:
        return (*self.sizes(count), *extent)


@cache
def _one_ratio(family: TokenizerFamily) -> Sequence[Weight]:
    return Weight(family.ratio, family.doubt, 0, _LOWEST_RATIO, _HIGHEST_RATIO), _HIDDEN_TEXT, _NOT_IN_CACHED_PART


@cache
def _ratio_by_class(family: TokenizerFamily) -> Sequence[Weight]:
    def text(own_doubt: float) -> Weight:
        return Weight(family.ratio, own_doubt * family.doubt, family.doubt, _LOWEST_RATIO, _HIGHEST_RATIO)

    prose, code, json, cjk = text(0.3), text(0.3), text(0.4), text(1.2)
    framing = Weight(1, 1, 0, 0, 30)
    digits = Weight(0, 0.5, 0, -0.5, 3)
    padding = Weight(0, 0.6 * family.doubt, 0, -0.3, 3)
    return prose, code, json, cjk, framing, digits, padding, _HIDDEN_TEXT, _NOT_IN_CACHED_PART


def _classes(count: Count) -> Vector:
    return count.prose, count.code, count.json, count.cjk, FRAMING * count.messages, count.digits, count.padding


ONE_RATIO = Form(lambda count: (count.total,), _one_ratio)
BY_CLASS = Form(_classes, _ratio_by_class)
FORMS = (ONE_RATIO, BY_CLASS)
