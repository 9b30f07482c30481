"""Puts a reply together from an untrusted body of server-sent events, JSON lines or one JSON document."""

import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from ousast.meter.usage import Usage
from ousast.models.conversation import Finish, Reply, ToolCall
from ousast.models.model import Key

Json = dict[str, Any]

MISSHAPEN = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
"""The exceptions that code raises when it reads JSON that does not have the documented shape."""
NOTHING = "(nothing)"
"""The text that is sent in place of an empty message, because several APIs reject empty messages."""
MADE_UP = "call_ousast_"
_OPAQUE = ("encrypted_content", "thoughtSignature", "thought_signature")


class DraftTurn(NamedTuple):
    text: str
    calls: Sequence[ToolCall]
    finish: Finish
    message: object
    """The model's reply, in the form in which later requests repeat it to the API.

    It holds tool calls only if `finish` is STOP, because no others are run.
    """

    def reply(self, key: Key) -> Reply | None:
        """Return this turn as a Reply, with any copy of the API key hidden.

        Return None if hiding the key would alter reasoning that the provider has signed. Such a turn can be neither
        stored nor sent back.
        """
        message = key.scrub(self.message)
        if message != self.message and list(_signed(message)) != list(_signed(self.message)):
            return None
        calls = tuple(ToolCall(*map(key.scrub, call)) for call in self.calls)
        return Reply(key.scrub(self.text), calls, self.finish, as_json(message).encode())


class Draft(ABC):
    """A draft builds one model reply from the events of a response. Each API's subclass interprets its own events."""

    def __init__(self) -> None:
        self.model = ""
        self.upstream = ""
        self.usage: Usage | None = None
        """The reply's final token counts.

        Counts from the middle of a stream are ignored, as they would understate the bill.
        """
        self.error: object = None
        self.ending: str | None = None
        """The API's own word for why the model stopped, or None until the API gives it."""
        self.streamed = False
        self.malformed = False

    def take(self, body: bytes) -> None:
        self.streamed = re.search(rb"^(data|event)?:", body, re.MULTILINE) is not None
        for document in documents(body):
            try:
                if document is END:
                    self._close()
                else:
                    self.error = document.get("error") or self.error
                    self._absorb(document)
            except MISSHAPEN:
                self.malformed = True  # Read on: the usage comes last, and is owed all the same.

    @abstractmethod
    def turn(self) -> DraftTurn:
        """Return the finished turn. Call this only once `ending` is set. It may raise any of MISSHAPEN."""

    @abstractmethod
    def _absorb(self, document: Any) -> None: ...

    def _close(self) -> None:  # noqa: B027
        """Handle the `[DONE]` line that ends a stream.

        Most APIs ignore it, because one of their events sets `ending`.
        """


def text(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("not a text")
    return value or ""


def append_texts(whole: Json, piece: Json, names: Sequence[str]) -> None:
    for name in names:
        if piece.get(name) is not None:
            whole[name] = text(whole.get(name)) + text(piece[name])


def tool_call(given_id: object, name: object, arguments: object) -> ToolCall:
    return ToolCall(text(given_id) or MADE_UP + secrets.token_hex(8), text(name), arguments_text(arguments))


def arguments_text(arguments: object) -> str:
    return as_json(arguments) if isinstance(arguments, dict) else text(arguments)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _signed(value: object) -> Iterator[object]:
    if isinstance(value, list):
        for item in value:
            yield from _signed(item)
    elif isinstance(value, dict):
        if value.get("type") in ("redacted_thinking", "reasoning.encrypted") or value.get("signature"):
            yield value
        for name, item in value.items():
            if name in _OPAQUE:
                yield item
            elif name not in ("input", "args", "arguments"):  # A tool's parameter may have any name.
                yield from _signed(item)


END = object()
"""`documents` yields this object for the `[DONE]` line that ends OpenAI's streams."""


def documents(body: bytes) -> Iterator[Any]:
    """Yield each JSON document in a response's body, and None for each piece that cannot be parsed."""
    bare = []
    for line in body.splitlines():
        if line.startswith(b"data:"):
            if data := line.removeprefix(b"data:").strip():
                yield END if data == b"[DONE]" else parse(data)
        elif line.strip() and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            bare.append(line)
    # Bare lines can also follow events: that is how Gemini fails in the middle of a stream.
    if bare:
        whole = parse(b"\n".join(bare))
        yield from map(parse, bare) if whole is None else [whole]


def parse(data: bytes) -> Any:
    """Parse JSON, or return None if the data is not JSON."""
    try:
        return orjson.loads(data)
    except ValueError:
        pass  # The slower parser also takes half a surrogate pair, whose other half may be in the next event.
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
