"""Ollama's own API. Its OpenAI-compatible API is avoided, because that silently cuts a prompt that is too long."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from ousast.meter.usage import read_usage
from ousast.models.apis.api import Api, Results, function_tools
from ousast.models.apis.draft import Draft, DraftTurn, Json, append_texts, text, tool_call
from ousast.models.conversation import Finish, ToolSpec
from ousast.models.transport import HttpRequest

KEEP_ALIVE = "30m"
"""Ollama keeps the model loaded this long after each request.

That outlasts a build or a round of fuzzing, and still frees the memory after the audit.
"""


class Chat(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"role": "assistant", "content": ""}
        self._calls: list[Json] = []

    def turn(self) -> DraftTurn:
        finish = Finish.CUT_OFF if self.ending == "length" else Finish.STOP
        asked = self._calls if finish is Finish.STOP else []
        functions = [
            {"name": call["function"]["name"], "arguments": {**(call["function"].get("arguments") or {})}}
            for call in asked
        ]
        calls = [tool_call(call.get("id"), **function) for call, function in zip(asked, functions, strict=True)]
        returned = {"tool_calls": [{"function": function} for function in functions]} if calls else {}
        return DraftTurn(self._message["content"], calls, finish, self._message | returned)

    def _absorb(self, document: Any) -> None:
        if document.get("done") is True:
            self.usage, self.ending = read_usage(document), text(document.get("done_reason")) or "stop"
        self.streamed |= document.get("done") is False
        self.model = text(document.get("model")) or self.model
        message = document.get("message") or {}
        append_texts(self._message, message, ("content", "thinking"))
        self._calls += message.get("tool_calls") or ()


class Ollama(Api):
    DRAFT = Chat
    REPLY_NAME = "a chat response of Ollama's API"
    PATH = "/api/chat"
    OPTIONAL_SUFFIX = "/api|/v1"

    def inquiry(self) -> HttpRequest:
        return HttpRequest(f"{self._root}/api/show", orjson.dumps({"model": self._model.id}))

    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        return {
            "model": self._model.id,
            "stream": True,
            "truncate": False,
            "shift": False,
            "keep_alive": KEEP_ALIVE,
            "tools": function_tools(tools),
            "messages": [self._said("system", system), *history],
            "options": {"num_ctx": self._model.context, "num_predict": output_limit},
        }

    def _results(self, results: Results) -> Iterable[Json]:
        return ({"role": "tool", "tool_name": call.name, "content": result} for call, result in results)
