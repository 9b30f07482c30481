"""What one request used, and what all of them cost."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.scripted_provider.wire import Json

PRICE = {"input": 1.0, "cached_input": 0.1, "output": 4.0}


@dataclass(frozen=True)
class Usage:
    prompt: int
    """All input, with what was read from the cache and written to it."""
    cached: int = 0
    written: int = 0
    output: int = 0
    """All output, with the reasoning."""
    reasoning: int = 0

    @property
    def fresh(self) -> int:
        return self.prompt - self.cached - self.written

    @property
    def total(self) -> int:
        return self.prompt + self.output


@dataclass
class Bill:
    calls: int = 0
    input: int = 0
    """Fresh input only."""
    cached_input: int = 0
    output: int = 0
    cache_write: int = 0
    price: Mapping[str, float] = field(default_factory=PRICE.copy, repr=False)
    """US dollars per million tokens. Without a rate of their own, cache writes cost what input does."""

    @property
    def tokens(self) -> int:
        return self.input + self.cached_input + self.cache_write + self.output

    @property
    def usd(self) -> float:
        rates = {"cache_write": self.price["input"], **self.price}
        return sum(int(getattr(self, kind)) * rate for kind, rate in rates.items()) / 1e6

    def add(self, usage: Usage) -> None:
        self.calls += 1
        self.input += usage.fresh
        self.cached_input += usage.cached
        self.cache_write += usage.written
        self.output += usage.output

    def agrees_with(self, rows: Sequence[Json], *, unsent: int = 0) -> bool:
        """Whether these rows of a ledger equal it, or are not below it if they hold an estimate.

        `unsent` calls may have been booked by a process that died before it could send them.
        """
        kinds = ("input", "cached_input", "cache_write", "output")
        counts = [sum(row["tokens"][kind] or 0 for row in rows) for kind in kinds]
        calls, usd = (sum(row[name] for row in rows) for name in ("calls", "usd"))
        if any(row["estimated"] for row in rows):
            return bool(0 <= calls - self.calls <= unsent and sum(counts) >= self.tokens and usd >= self.usd - 1e-9)
        same_counts = [calls, *counts] == [getattr(self, kind) for kind in ("calls", *kinds)]
        return same_counts and math.isclose(usd, self.usd, abs_tol=1e-9)


class ItemisedBill(Bill):
    """The script names the item in `serving.item`: the provider runs it and bills its answer on one thread."""

    def __init__(self, price: Mapping[str, float] = PRICE) -> None:
        super().__init__(price=price)
        self.items = defaultdict[str, Bill](lambda: Bill(price=price))
        self.serving = threading.local()

    def add(self, usage: Usage) -> None:
        super().add(usage)
        self.items[self.serving.item].add(usage)
