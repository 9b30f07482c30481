"""Anthropic's Messages API."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ousast.meter.usage import read_usage
from ousast.models.apis.api import CLAUDE_MARK, EPHEMERAL, Api, Results
from ousast.models.apis.draft import NOTHING, Draft, DraftTurn, Json, append_texts, parse, text, tool_call
from ousast.models.conversation import Finish, ToolCall, ToolSpec
from ousast.models.transport import HttpRequest
from ousast.text import well_formed

FINISHES = {"max_tokens": Finish.CUT_OFF, "pause_turn": Finish.CUT_OFF, "refusal": Finish.REFUSED}
FAILURES = {
    "model_context_window_exceeded": "The reply ran into the end of the context window",
    "schema_enforcement_failed": "The reply did not fit its schema",
}
DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


class Blocks(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[object, Json] = {}
        self._counts: Json = {}
        self._explanation = ""

    def turn(self) -> DraftTurn:
        finish = FINISHES.get(self.ending or "", Finish.STOP)
        blocks = [block for block in self._blocks.values() if _may_return(block, finish)]
        calls = [_completed_call(block) for block in blocks if block["type"] == "tool_use"]
        said = "".join(block["text"] for block in blocks if block["type"] == "text")
        if not calls and (not blocks or blocks[-1]["type"] != "text"):  # A turn may not be empty, or end in thought.
            blocks.append({"type": "text", "text": NOTHING})
        return DraftTurn(self._explanation or said, calls, finish, {"role": "assistant", "content": blocks})

    def _absorb(self, document: Any) -> None:
        match document.get("type"):
            case "message":
                self._end(document, document.get("usage"))
                self._start(document)
            case "message_start":
                self._start(document["message"])
            case "content_block_start":
                self._blocks[document["index"]] = document["content_block"]
            case "content_block_delta":
                append_texts(self._blocks[document["index"]], document["delta"], DELTA_FIELDS)
            case "message_delta":
                self._end(document["delta"], document.get("usage"))

    def _start(self, message: Any) -> None:
        self.model = text(message.get("model"))
        self._counts = message.get("usage") or {}
        self._blocks = dict(enumerate(message.get("content") or ()))

    def _end(self, stop: Any, counts: Any) -> None:
        self.ending = text(stop.get("stop_reason")) or self.ending
        if isinstance(counts, dict):
            self._counts |= {name: count for name, count in counts.items() if count is not None}
            if self.ending and counts.get("output_tokens") is not None:
                self.usage = read_usage({"usage": self._counts})
        if self.ending in FAILURES:
            self.error = {"code": 400, "message": FAILURES[self.ending]}
        if self.ending == "refusal" and (details := stop.get("stop_details")):
            self._explanation = text(details.get("explanation") or details.get("category"))


class Anthropic(Api):
    DRAFT = Blocks
    REPLY_NAME = "a message of Anthropic's API"
    PATH = "/v1/messages"
    OPTIONAL_SUFFIX = "/v1"
    MAKERS_HOST = "api.anthropic.com"

    def headers(self) -> Mapping[str, str]:
        return {"anthropic-version": "2023-06-01", **self.key.header("x-api-key")}

    def inquiry(self) -> HttpRequest:
        one_model = f"/{quote(self._model.id, safe='')}" if self.official else ""
        return HttpRequest(f"{self._root}/v1/models{one_model}")

    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        declared = [{"name": name, "description": purpose, "input_schema": schema} for name, purpose, schema in tools]
        return {
            "model": self._model.id,
            "stream": True,
            "cache_control": EPHEMERAL,
            "tools": declared or None,
            "system": [{"type": "text", "text": system, **CLAUDE_MARK}],
            "messages": history,
            "max_tokens": output_limit,
        }

    def _results(self, results: Results) -> Iterable[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": result} for call, result in results]
        return [{"role": "user", "content": blocks}]


def _may_return(block: Json, finish: Finish) -> bool:
    match block["type"]:
        case "text":
            return bool(text(block["text"]).strip())
        case "thinking":  # Thinking that was cut off never got its signature.
            return finish is Finish.STOP or bool(block.get("signature"))
        case "tool_use":
            return finish is Finish.STOP
    return True


def _completed_call(block: Json) -> ToolCall:
    """Return the tool call in a `tool_use` block, and edit the block so that the API accepts it in later requests.

    Arguments that are not a JSON object stay in the returned call, so that the tool can tell the model of its mistake.
    In the block they become `{}`, because the API accepts only an object there.
    """
    call = tool_call(block.get("id"), block["name"], block.pop("partial_json", "") or block.get("input") or {})
    arguments = parse(well_formed(call.arguments).encode())
    block |= {"id": call.id, "input": arguments if isinstance(arguments, dict) else {}}
    return call
