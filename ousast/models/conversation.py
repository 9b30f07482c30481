"""Holds a conversation in no provider's format. It only grows, because an edit would lose the provider's cache."""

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
    """There are calls only if `finish` is STOP, because a call that was cut off must not run."""
    finish: Finish
    wire: bytes = field(default=b"", repr=False)
    """The reply in the form in which its API wants it sent back, including the reasoning."""


class Answer(NamedTuple):
    """An answer is what came of one request. A failure is a value here, because it may have been billed anyway."""

    result: Reply | OusastError
    usage: Usage | None = None
    served_model: str | None = None
    upstream: str | None = None
    """The provider to which an aggregator passed the request."""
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
        """Return a hash of the system prompt with the tools, followed by a hash of everything up to each message."""
        return self._fingerprints

    def add(self, message: Message) -> None:
        self._messages.append(message)
        self._fingerprints.append(sha256(self._fingerprints[-1] + encode(message).encode()).digest())

    def add_user(self, text: str) -> None:
        self.add(UserText(harmless_lines(well_formed(text))))

    def add_tool_result(self, call: ToolCall, text: str) -> None:
        self.add(ToolResult(call, harmless_lines(well_formed(text))))


def encode(message: Message) -> str:
    """Encode a message for storage. The number of fields tells the kinds of message apart."""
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
