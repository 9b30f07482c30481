"""OpenAI's Chat Completions API, and the servers that copy it."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from ousast.meter.usage import Usage, read_usage
from ousast.models.apis.api import CLAUDE_MARK, EPHEMERAL, GPT_MARK, Api, Results, cache_key, function_tools
from ousast.models.apis.draft import NOTHING, Draft, DraftTurn, Json, append_texts, arguments_text, text, tool_call
from ousast.models.conversation import Finish, ToolSpec
from ousast.models.model import is_claude, is_recent_gpt
from ousast.models.transport import HttpRequest

FINISHES = {"length": Finish.CUT_OFF, "content_filter": Finish.REFUSED}
FAILURES = ("error", "insufficient_system_resource")
TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")
OPENROUTER = "openrouter.ai"


class Completion(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._details: list[Json] = []
        self._calls: dict[object, Json] = {}
        self._counts: Usage | None = None

    def turn(self) -> DraftTurn:
        if not self._message and self.ending not in FINISHES:
            raise LookupError("no message")
        message = {"role": "assistant", "content": ""} | self._message
        refusal = message.get("refusal")
        finish = Finish.REFUSED if refusal else FINISHES.get(self.ending or "", Finish.STOP)
        pieces = list(self._calls.values()) if finish is Finish.STOP else []
        calls = [tool_call(piece["id"], **piece["function"]) for piece in pieces]
        if self._details:  # The details repeat `reasoning`, and lack their signature if they were cut off.
            message.pop("reasoning", None)
            message |= {"reasoning_details": self._details} if finish is Finish.STOP else {}
        said = refusal or message["content"]
        if calls:
            message["tool_calls"] = [piece | {"id": call.id} for piece, call in zip(pieces, calls, strict=True)]
        else:
            message["content"] = message["content"] or NOTHING
        return DraftTurn(said, calls, finish, message)

    def _absorb(self, document: Any) -> None:
        counts = read_usage(document) if document.get("usage") or "timings" in document else None
        self._counts = counts or self._counts
        try:
            self.model = text(document.get("model")) or self.model
            self.upstream = text(document.get("provider")) or self.upstream
            for choice in (document.get("choices") or [])[:1]:
                self._absorb_choice(choice)
        finally:
            if self.ending or not self.streamed:
                self.usage = counts or self.usage

    def _close(self) -> None:
        if self.error is None:
            self.ending = self.ending or "stop"
            self.usage = self._counts

    def _absorb_choice(self, choice: Any) -> None:
        self.ending = text(choice.get("finish_reason")) or self.ending or (None if self.streamed else "stop")
        self.error = self.error or choice.get("error")
        if self.ending in FAILURES and self.error is None:
            self.error = {"code": self.ending, "message": "The model gave up in the middle of its reply"}
        if (part := choice.get("delta") or choice.get("message")) is None:
            return
        self._message["role"] = "assistant"
        append_texts(self._message, part, TEXT_FIELDS)
        for piece in part.get("reasoning_details") or ():
            self._extend_details(piece)
        for piece in part.get("tool_calls") or ():
            self._extend_call(piece)

    def _extend_details(self, piece: Any) -> None:
        """Add a streamed piece of the model's reasoning, joining it to the previous piece if both are of one block.

        They must be joined because OpenRouter's signature covers only the whole block.
        """
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if same_block and piece.get("type") in ("reasoning.text", "reasoning.summary") and not last.get("signature"):
            append_texts(last, piece, ("text", "summary"))
            last |= {name: value for name, value in piece.items() if not last.get(name)}
        else:
            self._details.append(piece)

    def _extend_call(self, piece: Any) -> None:
        slot = piece.get("index")
        if slot is None:  # Without an index, a name starts a call and anything else goes on with the last.
            slot = len(self._calls) - (0 if piece["function"].get("name") else 1)
        call = self._calls.setdefault(slot, {"id": "", "type": "function", "function": {"name": "", "arguments": ""}})
        call["id"] = call["id"] or text(piece.get("id"))
        if "extra_content" in piece:  # This field carries Gemini's thought signature.
            call["extra_content"] = piece["extra_content"]
        function, more = call["function"], piece.get("function") or {}
        function["name"] = function["name"] or text(more.get("name"))
        function["arguments"] += arguments_text(more.get("arguments"))


class OpenAI(Api):
    """This class holds what OpenAI's two APIs share."""

    MAKERS_HOST = "api.openai.com"

    def inquiry(self) -> HttpRequest:
        if self.official:
            return HttpRequest(f"{self._root}/models/{quote(self._model.id, safe=':')}")
        # OpenRouter lists its models to anyone, whatever the key.
        return HttpRequest(f"{self._root}/{'key' if self._model.host == OPENROUTER else 'models'}")


class OpenAIChat(OpenAI):
    DRAFT = Completion
    REPLY_NAME = "a chat completion"
    PATH = "/chat/completions"

    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        host, model_id = self._model.host, self._model.id
        openai, openrouter = host.endswith((".openai.com", ".azure.com")), host == OPENROUTER
        claude, gpt = openrouter and is_claude(model_id), (self.official or openrouter) and is_recent_gpt(model_id)
        mark = CLAUDE_MARK if claude else GPT_MARK if gpt else None
        content = [{"type": "text", "text": system, **mark}] if mark else system
        # Strict servers reject a field that they do not know, so each extra goes only to servers that know it.
        return {
            "model": model_id,
            "stream": True,
            "stream_options": {"include_usage": True},
            "store": False if self.official else None,
            # This rules out the upstreams that keep prompts.
            "provider": {"data_collection": "deny"} if openrouter else None,
            "cache_control": EPHEMERAL if claude else None,
            "prompt_cache_key": cache_key(system, tools) if self.official or gpt else None,
            "tools": function_tools(tools),
            "messages": [{"role": "system", "content": content}, *history],
            # OpenAI's reasoning models reject the older name, and some copies silently ignore the newer one.
            "max_completion_tokens" if openai else "max_tokens": output_limit,
        }

    def _results(self, results: Results) -> Iterable[Json]:
        return ({"role": "tool", "tool_call_id": call.id, "content": result} for call, result in results)
