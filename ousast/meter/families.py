"""Whose way of counting and caching is meant."""

import re
from functools import lru_cache
from typing import NamedTuple


class ModelKey(NamedTuple):
    provider: str
    """A host name, or `ollama`."""
    model: str
    upstream: str = ""
    """The backend that an aggregator routed to."""

    def __str__(self) -> str:
        return f"{self.model} at {self.provider}" + f" via {self.upstream}" * bool(self.upstream)


class TokenizerFamily(NamedTuple):
    name: str
    pattern: str
    ratio: float
    """Its tokens for one base token."""
    doubt: float
    """The standard deviation of `ratio` among its models."""


UNKNOWN = TokenizerFamily("unknown", "", 1.2, 0.4)
FAMILIES = (
    TokenizerFamily("claude", r"claude|\b(?:opus|sonnet|haiku)\b", 1.3, 0.3),
    TokenizerFamily("gemini", r"gemini|gemma", 1.15, 0.25),
    # Ahead of DeepSeek, whose distilled models keep the vocabulary of the model that they were made from.
    TokenizerFamily("qwen", r"qwen|qwq", 1.05, 0.2),
    TokenizerFamily("llama", r"(?<!o)llama", 1.05, 0.25),
    TokenizerFamily("deepseek", r"deepseek", 1.08, 0.2),
    TokenizerFamily("mistral", r"(?:mi[sx]|code|dev|magi|mini)s?tral", 1.1, 0.25),
    TokenizerFamily("openai", r"gpt-(?:[4-9]|oss)|\bo[1-9]\b|codex", 1.0, 0.15),
    UNKNOWN,
)


def plain_id(model: str) -> str:
    """One spelling for the many that hosts use: `Anthropic/Claude_Haiku 4.5` is `anthropic/claude-haiku-4-5`."""
    return re.sub(r"[._ ]", "-", model.lower())


@lru_cache(maxsize=256)
def family_of(model: str) -> TokenizerFamily:
    return next(family for family in FAMILIES if re.search(family.pattern, plain_id(model)))
