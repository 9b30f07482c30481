"""Holds a conversation with a model, in a form that is the same for every provider.

Messages can only be appended, because an edit would make the provider's prompt cache miss.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import Any, NamedTuple

from ousast.errors import OusastError
from ousast.meter.usage import Usage
from ousast.text import harmless_lines, well_formed


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    """The parameters are described by a JSON Schema."""


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """The arguments are JSON text as the model wrote it, so they may be invalid."""


class Finish(StrEnum):
    STOP = "stop"
    CUT_OFF = "cut_off"
    REFUSED = "refused"


UNANSWERED = {Finish.REFUSED: "The model refused.", Finish.CUT_OFF: "The model's reply was cut off."}


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: tuple[ToolCall, ...]
    """The tools that the model asks to run. It is empty unless `finish` is STOP, as a cut-off call must not run."""
    finish: Finish
    wire: bytes = field(default=b"", repr=False)
    """The reply as JSON in its API's own format, including the reasoning. Later requests repeat it to the API."""


class Answer(NamedTuple):
    """An answer is the result of one request to a model.

    A failure is returned, not raised, as it may still be billed.
    """

    result: Reply | OusastError
    usage: Usage | None = None
    served_model: str | None = None
    upstream: str | None = None
    """The provider to which a gateway such as OpenRouter passed the request."""
    free: bool = False
    """Whether the request provably cost nothing."""


class UserText(NamedTuple):
    text: str


class ToolResult(NamedTuple):
    call: ToolCall
    text: str


Message = UserText | Reply | ToolResult


class Conversation:
    def __init__(self, system: str, tools: Sequence[ToolSpec]) -> None:
        self.system = well_formed(system)
        self.tools = tuple(tools)
        self._messages: list[Message] = []
        self._fingerprints = [sha256(json.dumps([self.system, self.tools]).encode()).digest()]

    @property
    def messages(self) -> Sequence[Message]:
        return self._messages

    @property
    def fingerprints(self) -> Sequence[bytes]:
        """Return a hash of the system prompt and tools, then a hash of the conversation up to each message."""
        return self._fingerprints

    def add(self, message: Message) -> None:
        self._messages.append(message)
        self._fingerprints.append(sha256(self._fingerprints[-1] + encode(message).encode()).digest())

    def add_user(self, text: str) -> None:
        self.add(UserText(harmless_lines(well_formed(text))))

    def add_tool_result(self, call: ToolCall, text: str) -> None:
        self.add(ToolResult(call, harmless_lines(well_formed(text))))


def encode(message: Message) -> str:
    """Encode a message as a JSON list. `decode` tells the kind of message from the length of the list."""
    if isinstance(message, Reply):
        return json.dumps([message.text, message.tool_calls, message.finish, message.wire.decode()])
    return json.dumps(message)


def decode(stored: str) -> Message:
    match json.loads(stored):
        case [text]:
            return UserText(text)
        case [call, text]:
            return ToolResult(ToolCall(*call), text)
        case fields:
            text, calls, finish, wire = fields
            return Reply(text, tuple(map(ToolCall._make, calls)), Finish(finish), wire.encode())
