"""What calls used and cost. None means unknown, and makes any sum that includes it unknown."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ousast.meter.usage import Usage


class Tokens(NamedTuple):
    """The first four do not overlap, and `reasoning` is a part of `output`.

    Where a provider does not tell its cache counts apart, they are None and lie within `input`.
    """

    input: int = 0
    cached_input: int | None = 0
    cache_write: int | None = 0
    output: int = 0
    reasoning: int | None = 0

    @classmethod
    def of(cls, usage: Usage | None) -> "Tokens | None":
        """None unless both sides of the call were counted."""
        if usage is None or usage.uncached is None or usage.output is None:
            return None
        fresh = usage.uncached + (usage.tool_prompt or 0)
        return cls(fresh, usage.cache_read, usage.cache_write, usage.output, usage.reasoning)


class Bill(NamedTuple):
    """One call, or the sum of many."""

    calls: int = 0
    prompt: int = 0
    """Every input token."""
    tokens: Tokens = Tokens()
    usd: float | None = 0.0
    estimated: bool = False
    saved: float | None = 0.0
    """The dollars that the provider's cache saved, less what writing to it cost."""

    @classmethod
    def of_call(cls, tokens: Tokens, usd: float | None, estimated: bool = False, saved: float | None = 0.0) -> "Bill":
        return cls(1, prompt_tokens(tokens), tokens, usd, estimated, None if usd is None else saved)

    @property
    def all_tokens(self) -> int:
        return self.prompt + self.tokens.output

    def share(self, place: int, of: int) -> "Bill":
        """One of so many even parts, which add up to the whole."""

        def part(amount: Any) -> Any:
            return amount and (amount / of if isinstance(amount, float) else (amount + of - 1 - place) // of)

        tokens = Tokens._make(map(part, self.tokens))
        return Bill(part(self.calls), prompt_tokens(tokens), tokens, part(self.usd), self.estimated, part(self.saved))

    def plus(self, other: "Bill") -> "Bill":
        return total([self, other])


class Spender(NamedTuple):
    """A Task's models are kept apart, or one without a price would hide the dollars of the others."""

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
