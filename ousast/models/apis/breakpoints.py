"""Marks that end a cacheable prefix, each at its provider's shortest lifetime, which is the cheapest to write."""

import hashlib
from collections.abc import Sequence

import orjson

from ousast.models.conversation import ToolSpec

EPHEMERAL = {"type": "ephemeral"}
"""At the top of a request it marks the last block, and so moves on without a change to any message."""
CLAUDE_MARK = {"cache_control": EPHEMERAL}
GPT_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
"""OpenAI adds one of its own near the last message."""


def cache_key(system: str, tools: Sequence[ToolSpec]) -> str:
    """Sends the sessions that share a prefix to the machine that holds it."""
    return hashlib.sha256(orjson.dumps([system, [list(tool) for tool in tools]])).hexdigest()[:32]
