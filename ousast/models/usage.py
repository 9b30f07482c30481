"""What calls used and cost. None means unknown, and makes any sum that includes it unknown."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from ousast.meter.usage import Usage

N = TypeVar("N", int, float)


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

    def plus(self, other: "Bill") -> "Bill":
        ours, theirs = self.tokens, other.tokens
        prompt = self.prompt + other.prompt
        cached, written = _add(ours.cached_input, theirs.cached_input), _add(ours.cache_write, theirs.cache_write)
        tokens = Tokens(
            prompt - (cached or 0) - (written or 0),
            cached,
            written,
            ours.output + theirs.output,
            _add(ours.reasoning, theirs.reasoning),
        )
        return Bill(
            self.calls + other.calls,
            prompt,
            tokens,
            _add(self.usd, other.usd),
            self.estimated or other.estimated,
            _add(self.saved, other.saved),
        )


def prompt_tokens(tokens: Tokens) -> int:
    return tokens.input + (tokens.cached_input or 0) + (tokens.cache_write or 0)


def total(bills: Iterable[Bill]) -> Bill:
    result = Bill()
    for bill in bills:
        result = result.plus(bill)
    return result


def _add(first: N | None, second: N | None) -> N | None:
    # Rounding keeps binary noise out of the files that people read.
    return None if first is None or second is None else round(first + second, 12)
