"""What one request used, and what all of them cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
