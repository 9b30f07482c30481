"""What tokens cost."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from ousast.meter.cache import savings
from ousast.meter.usage import Usage
from ousast.models.usage import Bill, Tokens, prompt_tokens

MILLION = 1_000_000
LONGEST_CALL = timedelta(hours=1)


class Price(Protocol):
    def rates(self, prompt: int, when: datetime) -> "Rates":
        """The rates for a prompt of this many tokens: some providers charge more for long ones, or by day."""


class Rates(NamedTuple):
    """US dollars per million tokens. By itself, a Price that never varies."""

    input: float
    cached_input: float
    cache_write: float
    output: float

    @classmethod
    def of(cls, fresh: float, cached: float | None, written: float | None, output: float) -> "Rates":
        """Cache reads and writes without a rate of their own cost as much as fresh input."""
        return cls(fresh, fresh if cached is None else cached, fresh if written is None else written, output)

    def rates(self, prompt: int, when: datetime) -> "Rates":
        return self

    def charge(self, tokens: Tokens) -> float:
        counts = (tokens.input, tokens.cached_input, tokens.cache_write, tokens.output)
        return sum(rate * (count or 0) for rate, count in zip(self, counts, strict=True)) / MILLION


def bill_for(price: Price | None, usage: Usage | None) -> Bill | None:
    """None if the usage was lost. Where the provider says what it charged, that stands."""
    if not (usage and (tokens := Tokens.of(usage))):
        return None
    if price is None:
        return Bill.of_call(tokens, usage.cost or None, saved=None)
    rates = price.rates(prompt_tokens(tokens), datetime.now(UTC))
    return Bill.of_call(tokens, usage.cost or rates.charge(tokens), saved=savings(usage, rates))


def dearest(price: Price, prompt: int) -> Rates:
    """The most that a call which starts now can be charged, whatever the cache does."""
    now = datetime.now(UTC)
    possible = [price.rates(prompt, when) for when in (now, now + LONGEST_CALL)]
    reading = max(max(rates.input, rates.cached_input, rates.cache_write) for rates in possible)
    return Rates(reading, reading, reading, max(rates.output for rates in possible))


def strength(price: Price | None) -> float:
    """Nothing else that is known of every model follows its skill as well as its price does."""
    return dearest(price, 0).output if price else 0.0
