"""How each provider caches prompts. docs/meter.md gives the source of every row."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from ousast.meter.key import ModelKey
from ousast.meter.priors import family_of, plain_id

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
    """Nothing shorter is cached, in tokens."""
    lifetime: float
    """In seconds since the last use."""
    block: int = 1
    lookback: int | None = None
    """How many boundaries a mark searches backwards for an earlier one."""


_UNKNOWN_SERVER = CacheRules(Mode.PREFIX, 0, 5 * _MINUTE)
_ANTHROPIC = CacheRules(Mode.BREAKPOINTS, 1024, 5 * _MINUTE, lookback=20)

# The first row of the model's family whose pattern is found in its id.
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
    # Others serve DeepSeek's open weights too, with caches of their own.
    if rules.mode is Mode.REQUESTS and key.upstream.lower() not in ("", "deepseek"):
        return _UNKNOWN_SERVER
    return rules._replace(lifetime=min(rules.lifetime, _OPENROUTER_STICKS))


def _makers_rules(model: str) -> CacheRules:
    family, name = family_of(model).name, plain_id(model)
    rows = (rules for maker, pattern, rules in _HOSTED if maker == family and re.search(pattern, name))
    return next(rows, _UNKNOWN_SERVER)
