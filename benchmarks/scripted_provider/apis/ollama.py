"""Ollama's own /api/chat."""

from collections.abc import Iterator

from benchmarks.scripted_provider.apis.api import CREATED_AT, Api, Purpose
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count, Prompt
from benchmarks.scripted_provider.reply import Reply
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import HttpError, Raw, Rejected
from benchmarks.scripted_provider.transcript import Transcript, arguments_text
from benchmarks.scripted_provider.wire import Json, json_lines, pieces, whole

ROUTES = {Purpose.GENERATE: "POST /api/chat", Purpose.LIST: "GET /api/tags", Purpose.LOOK_UP: "POST /api/show"}
DETAILS = {"format": "gguf", "family": "llama"}
UNLIMITED = (-1, -2)


class Ollama(Api):
    name = "ollama"
    routes = ROUTES
    reasoning_missing = "the thinking of an earlier turn must be sent back unchanged"

    def model_named(self, http: HttpRequest) -> str:
        return super().model_named(http).removesuffix(":latest")

    def parse(self, http: HttpRequest, model: str, count: Count) -> Request:
        body, transcript, prompt = http.document, Transcript(), Prompt(model, count)
        tools = [Tool(tool["function"]["name"]) for tool in body.get("tools") or ()]
        prompt.add(body.get("tools") or [], *body["messages"])
        for message in body["messages"]:
            _read(message, transcript)
        if (limit := (body.get("options") or {}).get("num_predict")) in UNLIMITED:
            limit = None
        return Request(model, body, transcript, prompt, tools, limit, body.get("stream") is not False)

    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw:
        def line(fields: Json) -> Json:
            message = {"role": "assistant", "content": ""} | fields
            return {"model": request.model, "created_at": CREATED_AT, "message": message, "done": False}

        end: Json = {"done": True, "done_reason": "length" if reply.finish == "length" else "stop"}
        if usage:
            end.update(prompt_eval_count=usage.prompt, prompt_eval_cached_count=usage.cached, eval_count=usage.output)
        if not request.streamed:
            return whole(line(_message(reply)) | end)
        return json_lines([*map(line, _deltas(_message(reply))), line({}) | end])

    def error_body(self, error: HttpError) -> Json:
        return {"error": error.message}

    def bad_key(self, http: HttpRequest) -> Rejected:
        return Rejected(401, "unauthorized")

    def overflow(self, tokens: int, context: int) -> Rejected:
        return Rejected(400, "the input length exceeds the context length")

    def description(self, model: str, context: int) -> Json:
        return {
            "details": DETAILS,
            "model_info": {"general.architecture": "llama", "llama.context_length": context},
            "capabilities": ["completion", "tools", "thinking"],
            "modified_at": CREATED_AT,
        }

    def listing(self, model: str, context: int) -> Json:
        tag = f"{model}:latest"
        return {"models": [{"name": tag, "model": tag, "modified_at": CREATED_AT, "details": DETAILS}]}


def _read(message: Json, transcript: Transcript) -> None:
    text = message.get("content") or ""
    if message["role"] == "tool":
        transcript.add_result(message.get("tool_call_id"), text, message.get("tool_name"))
        return
    transcript.add_text(message["role"], text)
    if thought := message.get("thinking"):
        transcript.add_thought(thought)
    for call in message.get("tool_calls") or ():
        transcript.add_call(call.get("id"), call["function"]["name"], arguments_text(call["function"]["arguments"]))


def _message(reply: Reply) -> Json:
    """A call that Ollama cannot parse leaks into the text."""
    leaked = "".join(
        f'{{"name": "{call.tool.name}", "arguments": {call.arguments}' for call in reply.calls if call.parsed is None
    )
    calls = [
        {"id": call.id, "function": {"index": index, "name": call.tool.name, "arguments": call.parsed}}
        for index, call in enumerate(reply.calls)
        if call.parsed is not None
    ]
    fields = {"thinking": reply.thought and reply.thought.text, "content": reply.text or leaked, "tool_calls": calls}
    return {name: value for name, value in fields.items() if value}


def _deltas(message: Json) -> Iterator[Json]:
    for kind in ("thinking", "content"):
        yield from ({kind: piece} for piece in pieces(message.get(kind)))
    yield from ({"tool_calls": [call]} for call in message.get("tool_calls", ()))
