"""Assembles one completion from an untrusted body, streamed or whole."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from ousast.models.usage import Tokens

TEXT_FIELDS = ("content", "refusal", "reasoning_content")
LARGEST_COUNT = 10**9


class Completion:
    def __init__(self, body: bytes) -> None:
        self.model = ""
        self.usage: Tokens | None = None
        self.error: object = None
        self.finish_reason: str | None = None
        self.malformed = False
        self.unfinished = False
        """A stream that stopped before its end mark."""
        self._fields: dict[str, Any] = {}
        self._calls: dict[object, dict[str, Any]] = {}
        for document in self._documents(body):
            try:
                self._absorb(json.loads(document.decode(errors="replace")))
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
                self.malformed = True  # Read on: the usage comes last, and is owed all the same.
        self.malformed |= not self._fields
        if self.finish_reason is None and self.unfinished:
            self.usage = None  # Some servers send running counts, which would understate the bill.

    @property
    def message(self) -> dict[str, Any]:
        calls = [call | {"id": call["id"] or f"call_{secrets.token_hex(8)}"} for call in self._calls.values()]
        return self._fields | ({"tool_calls": calls} if calls else {})

    def _documents(self, body: bytes) -> Iterator[bytes]:
        if body.lstrip().startswith(b"{"):
            yield body
            return
        for line in body.splitlines():
            if line.startswith(b"data:") and (data := line.removeprefix(b"data:").strip()):
                self.unfinished = data != b"[DONE]"
                if self.unfinished:
                    yield data

    def _absorb(self, document: Any) -> None:
        self.usage = _usage(document.get("usage")) or self.usage
        self.model = _text(document.get("model")) or self.model
        self.error = document.get("error") or self.error
        for choice in (document.get("choices") or [])[:1]:
            self.finish_reason = _text(choice.get("finish_reason")) or self.finish_reason
            if (part := choice.get("delta") or choice.get("message")) is not None:
                self._extend(part)

    def _extend(self, part: Any) -> None:
        fields = self._fields = self._fields or {"role": "assistant", "content": ""}
        for name in TEXT_FIELDS:
            if part.get(name) is not None:
                fields[name] = fields.get(name, "") + _text(part[name])
        if details := part.get("reasoning_details"):
            fields.setdefault("reasoning_details", []).extend(details)
        for piece in part.get("tool_calls") or ():
            self._extend_call(piece)

    def _extend_call(self, piece: Any) -> None:
        slot = piece.get("index")
        if slot is None:  # Without an index, a name starts a call and anything else goes on with the last.
            slot = len(self._calls) - (0 if piece["function"].get("name") else 1)
        call = self._calls.setdefault(slot, {"id": "", "type": "function", "function": {"name": "", "arguments": ""}})
        call["id"] = call["id"] or _text(piece.get("id"))
        if "extra_content" in piece:  # Gemini's thought signature.
            call["extra_content"] = piece["extra_content"]
        function, more = call["function"], piece.get("function") or {}
        function["name"] = function["name"] or _text(more.get("name"))
        arguments = more.get("arguments")
        function["arguments"] += json.dumps(arguments) if isinstance(arguments, dict) else _text(arguments)


def _text(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("not a text")
    return value or ""


def _usage(usage: object) -> Tokens | None:
    """None unless the counts are there and agree with each other."""
    prompt, output = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    if not prompt or output is None:
        return None
    cached = _count(usage, "prompt_tokens_details", "cached_tokens")
    if cached is None:
        cached = _count(usage, "prompt_cache_hit_tokens")
    written = _count(usage, "prompt_tokens_details", "cache_write_tokens")
    fresh = prompt - (cached or 0) - (written or 0)
    # Some copies count reasoning in the total only, and bill it as output.
    output = max(output, (_count(usage, "total_tokens") or 0) - prompt)
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens")
    return Tokens(fresh, cached, written, output, reasoning) if fresh >= 0 else None


def _count(value: object, *path: str) -> int | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if type(value) is int and 0 <= value <= LARGEST_COUNT else None
