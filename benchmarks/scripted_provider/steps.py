"""What a script can answer with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Say:
    text: str
    finish_reason: str = "stop"
    """`stop`, `length`, `content_filter` and `refusal` are put in each API's words. Any other is sent as it is."""


class Call:
    def __init__(self, name: str, /, **arguments: object) -> None:
        self.name = name
        self.arguments = arguments


@dataclass(frozen=True)
class Garbage:
    """Billed and reported correctly, but a call's arguments are not JSON, or a message's text is not a string."""

    part: Literal["call", "message"] = "call"
    tool: str = "read"


@dataclass(frozen=True)
class Thinking:
    """Reasons first, which is billed as output. Later requests must bring the reasoning back."""

    text: str
    reply: Say | Call | list[Call] | Garbage


Answer = Say | Call | list[Call] | Garbage | Thinking


@dataclass(frozen=True)
class HttpError:
    """Not billed."""

    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stall:
    """Bills the prompt, then stays silent, and in flight, until the provider is closed."""


@dataclass(frozen=True)
class BrokenStream:
    """Bills the whole reply, and hangs up partway through it."""

    text: str = "This reply breaks off before its end."


@dataclass(frozen=True)
class NoUsage:
    """Bills the reply without reporting what it used."""

    reply: Answer = Say("Done.")


@dataclass(frozen=True)
class Raw:
    """These very bytes, such as a recording. Not billed."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Step = Answer | HttpError | Stall | BrokenStream | NoUsage | Raw


class Rejected(Exception):
    """The server's own objection to a request, which the script never sees."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.error = HttpError(status, message, code)


def idler(messages: list[dict[str, Any]]) -> Call | Say:
    """Play an agent that looks once and gives up. One that only talked would fail its audit."""
    return Say("Nothing.") if messages[-1]["role"] == "tool" else Call("search", pattern="main")
