"""Reads the token counts that a provider reports with a reply."""

from typing import Any, NamedTuple

LARGEST_COUNT = 10**9


class Usage(NamedTuple):
    """A usage holds the token counts that a provider reported for one model call. A count that it left out is None."""

    prompt: int | None = None
    """The number of input tokens, with the cached ones counted once."""
    cache_read: int | None = None
    cache_write: int | None = None
    """The number of tokens written to the prompt cache, including those in `cache_write_1h`."""
    cache_write_1h: int | None = None
    output: int | None = None
    """The number of output tokens, including reasoning."""
    reasoning: int | None = None
    tool_prompt: int | None = None
    """The input tokens that the provider's own tools added. They are billed as input, but are not in `prompt`."""
    cost: float | None = None
    """The cost that the provider states, in US dollars."""

    @property
    def uncached(self) -> int | None:
        return None if self.prompt is None else self.prompt - (self.cache_read or 0) - (self.cache_write or 0)


def read_usage(document: object) -> Usage | None:
    """Return the token counts in a reply or in one streamed event, or None if it has none or they cannot be true."""
    try:
        usage = _with_timings(_any_shape(document), _at(document, "timings"))
    except _Nonsense:
        return None
    overcached = (usage.uncached or 0) < 0 or (usage.cache_write_1h or 0) > (usage.cache_write or 0)
    # No prompt is empty: a zero is what servers send when they do not count.
    return None if usage == Usage() or usage.prompt == 0 or overcached else usage


class _Nonsense(ValueError):
    """A reported token count is impossible, so the other counts of that reply are not trusted either."""


def _any_shape(document: object) -> Usage:
    if (block := _at(document, "usageMetadata")) is not None:
        return _gemini(block)
    holders = (document, *(_at(document, event) for event in ("message", "response", "interaction")))
    block = next((found for holder in holders if isinstance(found := _at(holder, "usage"), dict)), None)
    if block is None:
        return _ollama(document)
    if "total_input_tokens" in block:
        return _gemini_interaction(block)
    if "prompt_tokens" in block or "completion_tokens" in block:
        usage = _openai(block, "prompt_tokens", "completion_tokens")
    elif "input_tokens_details" in block or ("total_tokens" in block and "cache_read_input_tokens" not in block):
        usage = _openai(block, "input_tokens", "output_tokens")
    else:
        usage = _anthropic(block)
    return usage._replace(cost=_cost(block))


def _openai(block: object, sent: str, received: str) -> Usage:
    """Read OpenAI's token counts.

    `sent` and `received` name the input and output fields, which differ in its two APIs.
    """
    prompt, output = _count(block, sent), _count(block, received)
    reasoning = _count(block, f"{received}_details.reasoning_tokens")
    # Some compatible servers bill reasoning as output, but count it only in the total or only by itself.
    output = output if output is None else _topped_up(output, _count(block, "total_tokens"), prompt)
    if output is not None and reasoning is not None and reasoning > output:
        output += reasoning
    return Usage(
        prompt,
        cache_read=_count(block, f"{sent}_details.cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
        cache_write=_count(block, f"{sent}_details.cache_write_tokens", "cache_creation_input_tokens"),
        output=output,
        reasoning=reasoning,
    )


def _anthropic(block: object) -> Usage:
    fresh, read = _count(block, "input_tokens"), _count(block, "cache_read_input_tokens")
    for_an_hour = _count(block, "cache_creation.ephemeral_1h_input_tokens")
    written = _count(block, "cache_creation_input_tokens")
    if written is None:
        written = _sum(_count(block, "cache_creation.ephemeral_5m_input_tokens"), for_an_hour)
    return Usage(
        None if fresh is None else _sum(fresh, read, written),
        read,
        written,
        for_an_hour,
        output=_count(block, "output_tokens"),
        reasoning=_count(block, "output_tokens_details.thinking_tokens"),
    )


def _gemini(block: object) -> Usage:
    prompt, tool_prompt = _count(block, "promptTokenCount"), _count(block, "toolUsePromptTokenCount")
    thoughts = _count(block, "thoughtsTokenCount")
    output = _sum(_count(block, "candidatesTokenCount"), thoughts)
    if prompt is not None:  # Gemini leaves out counts of zero, so only the total can tell of an empty reply.
        output = _topped_up(output, _count(block, "totalTokenCount"), prompt + (tool_prompt or 0))
    cached = _count(block, "cachedContentTokenCount")
    return Usage(prompt, cached, output=output, reasoning=thoughts, tool_prompt=tool_prompt)


def _gemini_interaction(block: object) -> Usage:
    thoughts = _count(block, "total_thought_tokens")
    return Usage(
        _count(block, "total_input_tokens"),
        _count(block, "total_cached_tokens"),
        output=_sum(_count(block, "total_output_tokens"), thoughts),
        reasoning=thoughts,
        tool_prompt=_count(block, "total_tool_use_tokens"),
    )


def _ollama(document: object) -> Usage:
    cached = _count(document, "prompt_eval_cached_count")
    return Usage(_count(document, "prompt_eval_count"), cached, output=_count(document, "eval_count"))


def _with_timings(usage: Usage, timings: object) -> Usage:
    """Update `usage` with the token counts in llama.cpp's `timings`.

    Its `prompt_n` leaves out cached tokens, so the prompt's size is taken from there only if `cache_n` is given too.
    """
    cached, fresh, output = (_count(timings, name) for name in ("cache_n", "prompt_n", "predicted_n"))
    if cached is not None and fresh is not None:
        return usage._replace(prompt=cached + fresh, cache_read=cached, output=output or usage.output)
    return usage._replace(output=output) if usage.output is None else usage


def _cost(block: object) -> float | None:
    # With the user's own key at the upstream provider, OpenRouter's `cost` is only its fee.
    paths = ("cost", "cost_details.upstream_inference_cost") if _at(block, "is_byok") is True else ("cost",)
    amounts = [_at(block, path) for path in paths]
    return float(sum(amounts)) if all(map(_is_amount, amounts)) else None


def _topped_up(output: int | None, total: int | None, sent: int | None) -> int | None:
    """Return the number of output tokens: `output`, or `total` minus the `sent` input tokens if that is more."""
    return output if total is None or sent is None or total < sent else max(output or 0, total - sent)


def _sum(*counts: int | None) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _count(block: object, *paths: str) -> int | None:
    """Return the token count at the first of these dotted JSON paths that is present. Raise if it is impossible."""
    for path in paths:
        if (value := _at(block, path)) is not None:
            if not _is_amount(value) or value % 1:
                raise _Nonsense(path)
            return int(value)
    return None


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= LARGEST_COUNT


def _at(value: object, path: str) -> Any:
    for name in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value
