"""Predicts what a provider's prompt cache will do with the next prompt.

No hosted API was called to check the rules. They come from each provider's documentation, SDK or source, except for
these, which are assumed or second-hand: all of Anthropic's minimums, every block size, DeepSeek's minimum, the
lifetimes for Gemini, DeepSeek and OpenAI before 5.6, that OpenRouter caches as the model's maker does, and the rules
for an unknown server other than Ollama. The predictions err low for DeepSeek, which also stores prefixes that it sees
repeated. One message is taken to be one of Anthropic's blocks.
"""

import re
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from ousast.meter.families import ModelKey, family_of, plain_id

_MINUTE = 60.0


class Mode(StrEnum):
    BREAKPOINTS = "breakpoints"
    """The provider caches a prompt up to the markers that the request puts in it, and charges for writing them."""
    REQUESTS = "requests"
    """The provider reuses a cached prompt only if the new prompt begins with the whole of an earlier request."""
    PREFIX = "prefix"
    """The provider reuses a cached prompt as far as the new one matches it, rounded down to a whole block of tokens."""


class CacheRules(NamedTuple):
    mode: Mode
    minimum: int
    """No prompt with fewer tokens than this is cached."""
    lifetime: float
    """The number of seconds for which a prompt stays cached after its last use."""
    block: int = 1
    lookback: int | None = None
    """How many messages back from a request's cache marker the provider looks for a cached prompt. None is no limit."""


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
"""A boundary is the end of a message: the hash of the prompt up to there, and the number of tokens up to there.

The first boundary of a prompt is the end of the system prompt and the tools.
"""


class Prediction(NamedTuple):
    """A prediction splits a prompt into the tokens that are read from the cache, written to it, and neither."""

    read: int
    write: int
    """The tokens that are written to the prompt cache.

    This is zero if the provider does not bill writing separately.
    """
    fresh: int
    warm_seconds: float
    """The number of seconds for which the `read` tokens will stay in the prompt cache."""


class Planner:
    """A planner tracks which parts of one conversation are in the provider's prompt cache.

    If the provider needs cache markers, it assumes one after the system prompt and one after the last message.
    """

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
        return prediction(total, read, self._rules, warm_seconds)

    def _warm(self, boundaries: Sequence[Boundary], now: float) -> dict[int, float]:
        pairs = enumerate(zip(self._fingerprints, boundaries, strict=False))
        shared = next((place for place, (old, (new, _)) in pairs if old != new), len(boundaries))
        return {place: expiry for place, expiry in self._expiry.items() if place < shared and now < expiry}

    def _reachable(self, warm: dict[int, float], boundaries: Sequence[Boundary]) -> list[int]:
        earliest = len(boundaries) - (self._rules.lookback or len(boundaries))
        return sorted(place for place in warm if place == 0 or place >= earliest)


def prediction(total: int, read: int, rules: CacheRules, warm_seconds: float = 0.0) -> Prediction:
    """Split a prompt of `total` tokens, of which `read` are cached, into cache reads, cache writes and plain input."""
    write = total - read if rules.mode is Mode.BREAKPOINTS and total >= rules.minimum else 0
    return Prediction(read, write, total - read - write, warm_seconds)
