"""A conversation as the one text that a CLI starts from."""

import re
from collections.abc import Sequence

from ousast.models.conversation import Message, Reply, ToolResult

_TAKEN_UP = "You have begun on this already. Go on from the end of what follows."


def opening_prompt(messages: Sequence[Message]) -> str:
    """There is more than one message after a rate limit, a CLI's death or a resumed run."""
    first, *later = map(_told, messages)
    return _defused("\n\n".join([first, _TAKEN_UP, *later] if later else [first]))


def _told(message: Message) -> str:
    if isinstance(message, Reply):
        calls = [f"You called {call.name} with {call.arguments}" for call in message.tool_calls]
        return "\n".join([f"You said: {message.text}", *calls] if message.text else calls)
    return f"{message.call.name} answered:\n{message.text}" if isinstance(message, ToolResult) else message.text


def _defused(prompt: str) -> str:
    """It quotes the audited tree, where `@path`, `$skill` or a first `/command` must not set the CLI off."""
    escaped = re.sub(r"@(?=\S)|^/", r"\\\g<0>", prompt)
    return re.sub(r"\$(?=[\w-])", "$\N{WORD JOINER}", escaped)
