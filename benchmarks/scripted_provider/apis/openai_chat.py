"""OpenAI Chat Completions, with DeepSeek's `reasoning_content` and llama.cpp's /props."""

from collections.abc import Iterator
from uuid import uuid4

from benchmarks.scripted_provider.apis.api import CREATED, Purpose
from benchmarks.scripted_provider.apis.openai import OpenAI, usage_fields
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count, Prompt
from benchmarks.scripted_provider.reply import Reply
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import Raw
from benchmarks.scripted_provider.transcript import Transcript, chat_call, text_of
from benchmarks.scripted_provider.wire import Json, data_events, pieces, whole

ROUTES = {
    Purpose.GENERATE: "POST /v1/chat/completions",
    Purpose.LIST: "GET /v1/models",
    Purpose.LOOK_UP: "GET /v1/models/(.+)",
    Purpose.PROPS: "GET /props",
}


class OpenAIChat(OpenAI):
    name = "openai-chat"
    routes = ROUTES
    reasoning_missing = "The reasoning_content of an earlier turn must be passed back unchanged"

    def parse(self, http: HttpRequest, model: str, count: Count) -> Request:
        body, transcript, prompt = http.document, Transcript(), Prompt(model, count)
        offered = body.get("tools") or []
        prompt.add(offered, *body["messages"])
        for message in body["messages"]:
            _read(message, transcript)
        tools = [Tool(tool["function"]["name"]) for tool in offered]
        limit = body.get("max_completion_tokens", body.get("max_tokens"))
        return Request(model, body, transcript, prompt, tools, limit, bool(body.get("stream")))

    def wants_reasoning_back(self, request: Request, message: Json) -> bool:
        return bool(request.tools or message.get("tool_calls"))

    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw:
        message, finish = _message(reply), "stop" if reply.finish == "refusal" else reply.finish
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": CREATED, "model": request.model}
        used = {"usage": usage_fields(usage, "prompt_tokens", "completion_tokens")} if usage else {}
        if not request.streamed:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return whole({"object": "chat.completion", "choices": [choice]} | head | used)
        choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in _deltas(message)]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        chunks: list[Json] = [{"choices": [choice]} for choice in choices]
        if used and (request.body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], **used})
        events = ({"object": "chat.completion.chunk"} | head | chunk for chunk in chunks)
        return data_events(events, closing="data: [DONE]\n\n")


def _read(message: Json, transcript: Transcript) -> None:
    if message["role"] == "tool":
        transcript.add_result(message["tool_call_id"], text_of(message["content"]))
        return
    transcript.add_text(message["role"], text_of(message.get("content")))
    if thought := message.get("reasoning_content"):
        transcript.add_thought(thought)
    for call in message.get("tool_calls") or ():
        transcript.add_call(call["id"], call["function"]["name"], call["function"]["arguments"])


def _message(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": None}
    message["refusal" if reply.finish == "refusal" else "content"] = reply.text
    if reply.thought:
        message["reasoning_content"] = reply.thought.text
    if reply.calls:
        message["tool_calls"] = [chat_call(call.id, call.tool.name, call.arguments) for call in reply.calls]
    return message


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None}
    for kind in ("reasoning_content", "content", "refusal"):
        yield from ({kind: piece} for piece in pieces(message.get(kind)))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
