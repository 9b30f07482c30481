"""OpenAI's Responses API. OpenAI is told to store nothing, so each request returns the model's encrypted reasoning."""

from collections.abc import Iterable, Sequence
from typing import Any

from ousast.meter.usage import read_usage
from ousast.models.apis.api import GPT_MARK, Results, cache_key
from ousast.models.apis.draft import NOTHING, Draft, DraftTurn, Json, text, tool_call
from ousast.models.apis.openai_chat import OpenAI
from ousast.models.conversation import Finish, ToolSpec
from ousast.models.model import is_recent_gpt

ENDINGS = ("completed", "incomplete", "failed", "cancelled")


class Output(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._finished_items: list[Json] = []
        self._response: Json = {}

    def turn(self) -> DraftTurn:
        complete = self.ending == "completed"
        # Only the event that finishes an item is sure to hold all of its encrypted reasoning.
        items = (complete and self._finished_items) or self._response.get("output") or self._finished_items
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        refusal = "".join(text(part.get("refusal")) for part in parts)
        said = refusal or "".join(text(part.get("text")) for part in parts)
        if refusal or (self._response.get("incomplete_details") or {}).get("reason") == "content_filter":
            finish = Finish.REFUSED
        else:
            finish = Finish.STOP if complete else Finish.CUT_OFF
        asked = [item for item in items if item["type"] == "function_call" and finish is Finish.STOP]
        calls = [tool_call(item.get("call_id"), item["name"], item["arguments"]) for item in asked]
        for item, call in zip(asked, calls, strict=True):
            item["call_id"] = call.id
        if finish is not Finish.STOP or not (said or calls):
            # Reasoning is rejected without the item that it led to.
            items = [{"type": "message", "role": "assistant", "content": said or NOTHING}]
        return DraftTurn(said, calls, finish, items)

    def _absorb(self, document: Any) -> None:
        kind = document.get("type")
        if kind == "error":
            self.error = self.error or document
        elif kind == "response.output_item.done":
            self._finished_items.append(document["item"])
        elif response := document.get("response") if self.streamed else document:
            self.model = text(response.get("model")) or self.model
            status = response.get("status") or text(kind).removeprefix("response.")
            if status in ENDINGS:
                self._response, self.ending, self.usage = response, status, read_usage(document)
            if status in ("failed", "cancelled"):
                self.error = response.get("error") or self.error or f"The response ended as {status}"


class OpenAIResponses(OpenAI):
    DRAFT = Output
    REPLY_NAME = "a response of the Responses API"
    PATH = "/responses"

    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        model_id = self._model.id
        mark = GPT_MARK if is_recent_gpt(model_id) else {}
        return {
            "model": model_id,
            "stream": True,
            "store": False,
            # A model that cannot reason rejects a request for its reasoning.
            "include": None if model_id.startswith(("gpt-3", "gpt-4")) else ["reasoning.encrypted_content"],
            "prompt_cache_key": cache_key(system, tools) if self.official or mark else None,
            # Strict mode would make every optional parameter a required one.
            "tools": [{"type": "function", **tool._asdict(), "strict": False} for tool in tools] or None,
            # The system prompt is sent as a message, because `instructions` cannot carry a cache breakpoint.
            "input": [{"role": "system", "content": [{"type": "input_text", "text": system, **mark}]}, *history],
            "max_output_tokens": output_limit,
        }

    def _results(self, results: Results) -> Iterable[Json]:
        return ({"type": "function_call_output", "call_id": call.id, "output": result} for call, result in results)

    def _said(self, role: str, text: str) -> Json:
        return {"type": "message", **super()._said(role, text)}

    def _returned(self, wire: bytes) -> bytes:
        """Strip the brackets from a stored reply, which is a JSON list.

        A request takes its items singly, not as a list.
        """
        return wire[1:-1]
