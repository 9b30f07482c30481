"""Tells a model's family from its id, which gives a first guess at its token counts before it has ever replied.

The families' ratios are rough, and those for Claude and Gemini were not measured.
"""

import re
from functools import lru_cache
from typing import NamedTuple


class ModelKey(NamedTuple):
    """A model key names a model and who serves it.

    Together they decide how tokens are counted and prompts are cached.
    """

    provider: str
    """The provider is a host name, or `ollama`."""
    model: str
    upstream: str = ""
    """The provider to which a gateway such as OpenRouter passed the request."""

    def __str__(self) -> str:
        return f"{self.model} at {self.provider}" + (f" via {self.upstream}" if self.upstream else "")


class TokenizerFamily(NamedTuple):
    name: str
    pattern: str
    ratio: float
    """How many tokens the family's models use for each token of ousast's own tokenizer."""
    doubt: float
    """The standard deviation of `ratio` among the family's models."""


UNKNOWN = TokenizerFamily("unknown", "", 1.2, 0.4)
FAMILIES = (
    TokenizerFamily("claude", r"claude|\b(?:opus|sonnet|haiku)\b", 1.3, 0.3),
    TokenizerFamily("gemini", r"gemini|gemma", 1.15, 0.25),
    # These come before DeepSeek, whose distilled models keep the vocabulary of the model that they were made from.
    TokenizerFamily("qwen", r"qwen|qwq", 1.05, 0.2),
    TokenizerFamily("llama", r"(?<!o)llama", 1.05, 0.25),
    TokenizerFamily("deepseek", r"deepseek", 1.08, 0.2),
    TokenizerFamily("mistral", r"(?:mi[sx]|code|dev|magi|mini)s?tral", 1.1, 0.25),
    TokenizerFamily("openai", r"gpt-(?:[4-9]|oss)|\bo[1-9]\b|codex", 1.0, 0.15),
    UNKNOWN,
)


def plain_id(model: str) -> str:
    """Normalise a model's id, so that `Anthropic/Claude_Haiku 4.5` becomes `anthropic/claude-haiku-4-5`."""
    return re.sub(r"[._ ]", "-", model.lower())


@lru_cache(maxsize=256)
def family_of(model: str) -> TokenizerFamily:
    return next(family for family in FAMILIES if re.search(family.pattern, plain_id(model)))
