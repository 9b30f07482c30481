"""Defines token prices, the bills of model calls, and limits on spending.

In a bill, None means unknown, and any sum that includes an unknown is unknown too.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol

from ousast.meter.usage import Usage
from ousast.settings.table import Table


class Tokens(NamedTuple):
    """These are the token counts of a bill. The first four do not overlap, and `reasoning` is a part of `output`.

    If a provider does not report its cache counts, they are None and those tokens are counted in `input`.
    """

    input: int = 0
    cached_input: int | None = 0
    cache_write: int | None = 0
    output: int = 0
    reasoning: int | None = 0

    @classmethod
    def of(cls, usage: Usage | None) -> "Tokens | None":
        """Convert a provider's usage report. Return None if it lacks the count of prompt tokens or of output tokens."""
        if usage is None or usage.uncached is None or usage.output is None:
            return None
        fresh = usage.uncached + (usage.tool_prompt or 0)
        return cls(fresh, usage.cache_read, usage.cache_write, usage.output, usage.reasoning)


class Bill(NamedTuple):
    """A bill holds the tokens and dollars of one model call, or the sum for many calls."""

    calls: int = 0
    prompt: int = 0
    """The number of input tokens, including the cached ones."""
    tokens: Tokens = Tokens()
    usd: float | None = 0.0
    estimated: bool = False
    saved: float | None = 0.0
    """The dollars that the provider's prompt cache saved, less what writing to it cost."""

    @classmethod
    def of_call(cls, tokens: Tokens, usd: float | None, estimated: bool = False, saved: float | None = 0.0) -> "Bill":
        return cls(1, prompt_tokens(tokens), tokens, usd, estimated, None if usd is None else saved)

    @property
    def all_tokens(self) -> int:
        return self.prompt + self.tokens.output

    def share(self, place: int, of: int) -> "Bill":
        """Split the bill into `of` even parts that add up to the whole, and return the part at `place`."""

        def part(amount: Any) -> Any:
            return amount and (amount / of if isinstance(amount, float) else (amount + of - 1 - place) // of)

        tokens = Tokens._make(map(part, self.tokens))
        return Bill(part(self.calls), prompt_tokens(tokens), tokens, part(self.usd), self.estimated, part(self.saved))

    def plus(self, other: "Bill") -> "Bill":
        return total([self, other])


class Spender(NamedTuple):
    """A spender is one model in one Task, and has a bill of its own.

    If a Task's models shared a bill, one model without a price would make the whole sum of dollars unknown.
    """

    task: str
    model: str


def prompt_tokens(tokens: Tokens) -> int:
    return tokens.input + (tokens.cached_input or 0) + (tokens.cache_write or 0)


def total(bills: Iterable[Bill]) -> Bill:
    calls, prompts, tokens, usd, estimated, saved = zip(Bill(), *bills, strict=True)
    _, cached, written, output, reasoning = map(_sum, zip(*tokens, strict=True))
    fresh = sum(prompts) - (cached or 0) - (written or 0)
    summed = Tokens(fresh, cached, written, output or 0, reasoning)
    return Bill(sum(calls), sum(prompts), summed, _sum(usd), any(estimated), _sum(saved))


def _sum(values: Sequence[Any]) -> Any:
    # Rounding keeps binary noise out of the files that people read.
    return None if None in values else round(sum(values), 12)


MILLION = 1_000_000
LONGEST_CALL = timedelta(hours=1)
_HOUR_WRITE = 2
"""Writing a token to the prompt cache for an hour costs this many times the price of an ordinary input token."""


class Price(Protocol):
    def rates(self, prompt: int, when: datetime) -> "Rates":
        """Return the rates for a prompt of `prompt` tokens sent at `when`.

        Some prices vary with length or time of day.
        """


class Rates(NamedTuple):
    """Rates are in US dollars per million tokens. They also serve as a Price that never varies."""

    input: float
    cached_input: float
    cache_write: float
    output: float

    @classmethod
    def of(cls, fresh: float, cached: float | None, written: float | None, output: float) -> "Rates":
        """Make rates. If `cached` or `written` is None, that use of the prompt cache costs `fresh`, the input rate."""
        return cls(fresh, fresh if cached is None else cached, fresh if written is None else written, output)

    def rates(self, prompt: int, when: datetime) -> "Rates":
        return self

    def charge(self, tokens: Tokens) -> float:
        counts = (tokens.input, tokens.cached_input, tokens.cache_write, tokens.output)
        return sum(rate * (count or 0) for rate, count in zip(self, counts, strict=True)) / MILLION


def bill_for(price: Price | None, usage: Usage | None) -> Bill | None:
    """Return the bill of one model call, or None if its token counts never arrived.

    If the provider states the cost, that is used in place of `price`.
    """
    if not (usage and (tokens := Tokens.of(usage))):
        return None
    if price is None:
        return Bill.of_call(tokens, usage.cost or None, saved=None)
    rates = price.rates(prompt_tokens(tokens), datetime.now(UTC))
    return Bill.of_call(tokens, usage.cost or rates.charge(tokens), saved=savings(usage, rates))


def savings(usage: Usage, rates: Rates) -> float | None:
    """Return the dollars that the prompt cache saved on one model call, or None if no cache counts were reported.

    The saving is negative if writing to the cache cost more than reading from it saved.
    """
    if usage.cache_read is None and usage.cache_write is None:
        return None
    hourly = usage.cache_write_1h or 0
    premium = ((usage.cache_write or 0) - hourly) * (rates.cache_write - rates.input)
    premium += hourly * (_HOUR_WRITE - 1) * rates.input
    return ((usage.cache_read or 0) * (rates.input - rates.cached_input) - premium) / MILLION


def dearest(price: Price, prompt: int) -> Rates:
    """Return the highest rates that a model call starting now can be charged, whether or not its prompt is cached."""
    now = datetime.now(UTC)
    possible = [price.rates(prompt, when) for when in (now, now + LONGEST_CALL)]
    reading = max(max(rates.input, rates.cached_input, rates.cache_write) for rates in possible)
    return Rates(reading, reading, reading, max(rates.output for rates in possible))


def strength(price: Price | None) -> float:
    """Return the model's output price, as a guess at how capable it is. No better sign is known for every model."""
    return dearest(price, 0).output if price else 0.0


class Ceiling(NamedTuple):
    """A ceiling is the most that may be spent. Any one of its limits stops the spending, and None is no limit."""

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
        """Return the name of a limit that is negative or not finite, if there is such a limit."""
        limits = self._asdict().items()
        return next((axis for axis, most in limits if most is not None and not 0 <= most < math.inf), None)
