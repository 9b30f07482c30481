"""The most that may be spent."""

import math
from typing import NamedTuple

from ousast.settings.table import Table


class Ceiling(NamedTuple):
    """Any one axis trips it. None leaves an axis open."""

    usd: float | None = None
    tokens: int | None = None
    calls: int | None = None

    @classmethod
    def read(cls, table: Table) -> "Ceiling":
        table.allow(cls._fields)
        ceiling = cls(table.get("usd", float), table.get("tokens", int), table.get("calls", int))
        if axis := ceiling.impossible_axis():
            raise table.error(axis, "must be a finite number, zero or more.")
        return ceiling

    def impossible_axis(self) -> str | None:
        limits = self._asdict().items()
        return next((axis for axis, most in limits if most is not None and not 0 <= most < math.inf), None)
