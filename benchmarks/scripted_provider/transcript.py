"""A conversation from any API, rebuilt as the OpenAI Chat messages that scripts read."""

import json
from collections.abc import Mapping

from benchmarks.scripted_provider.steps import Rejected
from benchmarks.scripted_provider.wire import Json

UNPAIRED = "Each tool call needs exactly one tool message, straight after it"


class Transcript:
    """Adjoining parts of the assistant's turn become one message. Calls and results must pair up."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.thoughts: dict[int, str] = {}
        """The reasoning that was sent back, by the position of its message."""
        self._unanswered: list[Json] = []

    def add_text(self, role: str, text: str) -> None:
        if role == "assistant":
            turn = self._assistant_turn()
            turn["content"] = (turn["content"] or "") + text or None
        else:
            self._begin({"role": "system" if role == "developer" else role, "content": text})

    def add_thought(self, proof: str) -> None:
        self._assistant_turn()
        self.thoughts[len(self.messages) - 1] = proof

    def add_call(self, given_id: str | None, name: str, arguments: str) -> None:
        calls = self._assistant_turn().setdefault("tool_calls", [])
        calls.append(chat_call(given_id or call_id(len(self.messages) - 1, len(calls)), name, arguments))
        self._unanswered.append(calls[-1])

    def add_result(self, given_id: str | None, text: str, name: str | None = None) -> None:
        """Where ids are optional, a result may instead answer the first open call to the tool that it names."""
        by_id = [call for call in self._unanswered if call["id"] == given_id]
        calls = by_id or [call for call in self._unanswered if call["function"]["name"] == name]
        if not calls:
            raise Rejected(400, UNPAIRED)
        self._unanswered.remove(calls[0])
        self.messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": text})

    def require_all_answered(self) -> None:
        if self._unanswered:
            raise Rejected(400, UNPAIRED)

    def restore_names(self, names: Mapping[str, str]) -> None:
        for message in self.messages:
            for function in (call["function"] for call in message.get("tool_calls", ())):
                function["name"] = names.get(function["name"], function["name"])

    def _assistant_turn(self) -> Json:
        if not self.messages or self.messages[-1]["role"] != "assistant":
            self._begin({"role": "assistant", "content": None})
        return self.messages[-1]

    def _begin(self, message: Json) -> None:
        self.require_all_answered()
        self.messages.append(message)


def call_id(position: int, number: int) -> str:
    return f"call_{position}_{number}"


def chat_call(identifier: str, name: str, arguments: str) -> Json:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_of(content: str | list[Json] | None) -> str:
    """Content is a string, or a list of parts of which some have text."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)


def arguments_text(arguments: object) -> str:
    if not isinstance(arguments, dict):
        raise Rejected(400, "The arguments of a tool call must be an object")
    return json.dumps(arguments)
