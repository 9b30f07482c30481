"""Predicts what a provider's prompt cache will do with the next prompt, and what that is worth.

No hosted API was called to check the rules. They come from each provider's documentation, SDK or source, except for
these, which are assumed or second-hand: all of Anthropic's minimums, every block size, DeepSeek's minimum, the
lifetimes for Gemini, DeepSeek and OpenAI before 5.6, that OpenRouter caches as the model's maker does, and the rules
for an unknown server other than Ollama. The predictions err low for DeepSeek, which also stores prefixes that it sees
repeated. One message is taken to be one of Anthropic's blocks.
"""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, Protocol

from ousast.meter.base import Count
from ousast.meter.families import ModelKey, family_of, plain_id
from ousast.meter.usage import Usage

_MINUTE = 60.0


class Mode(StrEnum):
    BREAKPOINTS = "breakpoints"
    """A hit ends where an earlier request put a mark, and writing is billed."""
    REQUESTS = "requests"
    """A hit ends where an earlier request ended."""
    PREFIX = "prefix"
    """A hit ends where the prompt stops matching, rounded down to a block."""


class CacheRules(NamedTuple):
    mode: Mode
    minimum: int
    """No prompt with fewer tokens than this is cached."""
    lifetime: float
    """The number of seconds for which an entry lasts after its last use."""
    block: int = 1
    lookback: int | None = None
    """The number of boundaries that a mark searches backwards for an earlier mark."""


_UNKNOWN_SERVER = CacheRules(Mode.PREFIX, 0, 5 * _MINUTE)
_ANTHROPIC = CacheRules(Mode.BREAKPOINTS, 1024, 5 * _MINUTE, lookback=20)

# A model gets the first row of its family whose pattern is found in its id.
_HOSTED = (
    ("claude", r"haiku-4-5|opus-4-[5-9]", _ANTHROPIC._replace(minimum=4096)),
    ("claude", r"sonnet-5(?!-\d\b)", _ANTHROPIC),
    ("claude", r"[a-z]-[5-9]\b", _ANTHROPIC._replace(minimum=512)),
    ("claude", r"", _ANTHROPIC),
    ("openai", r"gpt-oss", _UNKNOWN_SERVER),
    ("openai", r"gpt-(?:5-[6-9]|[6-9])\b", CacheRules(Mode.BREAKPOINTS, 1024, 30 * _MINUTE)),
    ("openai", r"", CacheRules(Mode.PREFIX, 1024, 5 * _MINUTE, block=128)),
    ("gemini", r"gemini-2-5", CacheRules(Mode.PREFIX, 2048, 5 * _MINUTE, block=128)),
    ("gemini", r"gemini", CacheRules(Mode.PREFIX, 4096, 5 * _MINUTE, block=128)),
    ("deepseek", r"", CacheRules(Mode.REQUESTS, 0, 60 * _MINUTE, block=64)),
)
_MAKERS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "api.deepseek.com")
_OPENROUTER, _OPENROUTER_STICKS = "openrouter.ai", 10 * _MINUTE


@lru_cache(maxsize=256)
def rules_for(key: ModelKey) -> CacheRules:
    if key.provider in _MAKERS:
        return _makers_rules(key.model)
    if key.provider != _OPENROUTER:
        return _UNKNOWN_SERVER
    rules = _makers_rules(key.model)
    # Other providers serve DeepSeek's open weights too, with caches of their own.
    if rules.mode is Mode.REQUESTS and key.upstream.lower() not in ("", "deepseek"):
        return _UNKNOWN_SERVER
    return rules._replace(lifetime=min(rules.lifetime, _OPENROUTER_STICKS))


def _makers_rules(model: str) -> CacheRules:
    family, name = family_of(model).name, plain_id(model)
    rows = (rules for maker, pattern, rules in _HOSTED if maker == family and re.search(pattern, name))
    return next(rows, _UNKNOWN_SERVER)


Boundary = tuple[bytes, int]
"""A boundary is the fingerprint of a message, with the prompt's tokens up to the end of that message.

The first boundary is the end of the system prompt and the tools.
"""

_MILLION = 1_000_000
_HOUR_WRITE = 2
"""A cache write that lasts an hour costs this multiple of the input rate."""


class CacheRates(Protocol):
    """These rates are in US dollars per million tokens."""

    @property
    def input(self) -> float: ...
    @property
    def cached_input(self) -> float: ...
    @property
    def cache_write(self) -> float: ...


class Prediction(NamedTuple):
    """A prediction splits a prompt into the tokens that are read from the cache, written to it, and neither."""

    read: int
    write: int
    """This is zero if the provider does not bill writing separately."""
    fresh: int
    warm_seconds: float
    """The number of seconds for which the part that is read will stay cached."""


class Planner:
    """A planner follows the cache of one session. It expects any marks on the first boundary and on the last."""

    def __init__(self, rules: CacheRules) -> None:
        self._rules = rules
        self._fingerprints: list[bytes] = []
        # This maps each boundary of the last prompt at which a hit can end to the time when that entry expires.
        self._expiry: dict[int, float] = {}

    def sent(self, boundaries: Sequence[Boundary], now: float) -> None:
        last = len(boundaries) - 1
        stored = {Mode.BREAKPOINTS: [0, last], Mode.REQUESTS: [last], Mode.PREFIX: range(last + 1)}[self._rules.mode]
        warm = self._warm(boundaries, now)
        used = [*stored, *self._reachable(warm, boundaries)[-1:]] if boundaries else []
        renewed = {place: now + self._rules.lifetime for place in used if boundaries[place][1] >= self._rules.minimum}
        self._expiry = warm | renewed
        self._fingerprints = [fingerprint for fingerprint, _ in boundaries]

    def predict(self, boundaries: Sequence[Boundary], now: float) -> Prediction:
        total = boundaries[-1][1] if boundaries else 0
        read, warm_seconds = 0, 0.0
        if hits := self._reachable(self._warm(boundaries, now), boundaries):
            read = min(total, boundaries[hits[-1]][1]) // self._rules.block * self._rules.block
            warm_seconds = self._expiry[hits[-1]] - now
        return _prediction(total, read, self._rules, warm_seconds)

    def _warm(self, boundaries: Sequence[Boundary], now: float) -> dict[int, float]:
        pairs = enumerate(zip(self._fingerprints, boundaries, strict=False))
        shared = next((place for place, (old, (new, _)) in pairs if old != new), len(boundaries))
        return {place: expiry for place, expiry in self._expiry.items() if place < shared and now < expiry}

    def _reachable(self, warm: dict[int, float], boundaries: Sequence[Boundary]) -> list[int]:
        earliest = len(boundaries) - (self._rules.lookback or len(boundaries))
        return sorted(place for place in warm if place == 0 or place >= earliest)


def savings(usage: Usage, rates: CacheRates) -> float | None:
    """Return the dollars that the cache saved on one reply, or None if the provider did not report its cache.

    The saving is negative if writing to the cache cost more than reading from it saved.
    """
    if usage.cache_read is None and usage.cache_write is None:
        return None
    hourly = usage.cache_write_1h or 0
    premium = ((usage.cache_write or 0) - hourly) * (rates.cache_write - rates.input)
    premium += hourly * (_HOUR_WRITE - 1) * rates.input
    return ((usage.cache_read or 0) * (rates.input - rates.cached_input) - premium) / _MILLION


def rollover_pays(
    going_on: Prediction, fresh_tokens: int, turns: float, rules: CacheRules, rates: CacheRates, cached_head: int = 0
) -> bool:
    """Return whether `turns` more turns cost less in a new context of `fresh_tokens`, with `cached_head` cached.

    What the turns themselves add is the same either way, and is left out.
    """
    read = min(cached_head, fresh_tokens) if cached_head >= rules.minimum else 0
    starting_over = _prediction(fresh_tokens, read, rules)
    return turns > 0 and _carrying(starting_over, turns, rules, rates) < _carrying(going_on, turns, rules, rates)


def _prediction(total: int, read: int, rules: CacheRules, warm_seconds: float = 0.0) -> Prediction:
    write = total - read if rules.mode is Mode.BREAKPOINTS and total >= rules.minimum else 0
    return Prediction(read, write, total - read - write, warm_seconds)


def _carrying(first: Prediction, turns: float, rules: CacheRules, rates: CacheRates) -> float:
    """Return what it costs to send a context now, and again with each later turn."""
    total = first.read + first.write + first.fresh
    now = first.read * rates.cached_input + first.write * rates.cache_write + first.fresh * rates.input
    return now + max(turns - 1, 0) * total * (rates.cached_input if total >= rules.minimum else rates.input)


def first_kept(head: Count, units: Sequence[Count], step: int, limit: int, upper: Callable[[Count], int]) -> int | None:
    """Return the index of the oldest unit to send after `head`, or None if the newest alone would pass `limit`.

    A unit is what must stay together, such as a tool call and its result. Units are dropped in whole steps, so that the
    start of the prompt, and the provider's cache of it, rarely changes.
    """
    prompts = [*accumulate(reversed(units), Count.plus, initial=head)][::-1]
    steps = range(0, max(len(units), 1), step)
    # When no whole step is left to drop, losing the cache is better than sending nothing.
    starts = (*steps, *range(steps[-1] + 1, len(units)))
    return next((start for start in starts if upper(prompts[start]) <= limit), None)
