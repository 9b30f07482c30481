"""OpenAI Responses, without stored responses: each request brings its whole history."""

from collections.abc import Iterator
from uuid import uuid4

from benchmarks.scripted_provider.apis.api import CREATED, Purpose
from benchmarks.scripted_provider.apis.openai import OpenAI, usage_fields
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count, Prompt
from benchmarks.scripted_provider.reply import Reply, Thought
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import Raw, Rejected
from benchmarks.scripted_provider.transcript import Transcript, text_of
from benchmarks.scripted_provider.wire import Json, named_events, pieces, whole

ROUTES = {Purpose.GENERATE: "POST /v1/responses", Purpose.COUNT: "POST /v1/responses/input_tokens"}
COMPLETE = ("stop", "tool_calls", "refusal")


class OpenAIResponses(OpenAI):
    name = "openai-responses"
    routes = ROUTES
    reasoning_missing = "An item was provided without its required 'reasoning' item and its encrypted_content"

    def parse(self, http: HttpRequest, model: str, count: Count) -> Request:
        body, transcript, prompt = http.document, Transcript(), Prompt(model, count)
        if body.get("previous_response_id"):
            raise Rejected(400, "No response is stored here", "previous_response_not_found")
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        if instructions := body.get("instructions"):
            items = [{"role": "system", "content": instructions}, *items]
        prompt.add(body.get("tools") or [], *items)
        for item in items:
            _read(item, transcript)
        tools = [tool for holder in (body, *items) for tool in _tools(holder)]
        return Request(model, body, transcript, prompt, tools, body.get("max_output_tokens"), bool(body.get("stream")))

    def proof(self, thought: Thought) -> str:
        return thought.signature

    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw:
        reason = "max_output_tokens" if reply.finish == "length" else reply.finish
        response: Json = {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": CREATED,
            "model": request.model,
            "status": "completed" if reply.finish in COMPLETE else "incomplete",
            "error": None,
            "incomplete_details": None if reply.finish in COMPLETE else {"reason": reason},
            "output": list(_items(reply)),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": request.body.get("tools") or [],
            "usage": usage_fields(usage, "input_tokens", "output_tokens") if usage else None,
        }
        if response["output"]:
            response["output"][-1]["status"] = response["status"]
        if not request.streamed:
            return whole(response)
        return named_events(event | {"sequence_number": number} for number, event in enumerate(_events(response)))


def _tools(holder: Json, namespace: str | None = None) -> Iterator[Tool]:
    for tool in holder.get("tools") or ():
        if tool["type"] == "namespace":
            yield from _tools(tool, tool["name"])
        elif tool["type"] == "function":
            yield Tool(tool["name"], namespace)


def _read(item: Json, transcript: Transcript) -> None:
    match item.get("type", "message"):
        case "message":
            transcript.add_text(item["role"], text_of(item["content"]))
        case "reasoning":
            transcript.add_thought(item.get("encrypted_content", ""))
        case "function_call":
            transcript.add_call(item["call_id"], item["name"], item["arguments"])
        case "function_call_output":
            transcript.add_result(item["call_id"], text_of(item["output"]))


def _items(reply: Reply) -> Iterator[Json]:
    if thought := reply.thought:
        summary = [{"type": "summary_text", "text": thought.text}]
        yield _item("rs", "reasoning", summary=summary, encrypted_content=thought.signature)
    if reply.text is not None:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        yield _item("msg", "message", role="assistant", phase="final_answer", content=[part])
    for call in reply.calls:
        namespace = {"namespace": call.tool.namespace} if call.tool.namespace else {}
        yield _item("fc", "function_call", call_id=call.id, name=call.tool.name, arguments=call.arguments, **namespace)


def _item(prefix: str, kind: str, **fields: object) -> Json:
    return {"id": f"{prefix}_{uuid4().hex}", "type": kind, "status": "completed", **fields}


def _events(response: Json) -> Iterator[Json]:
    begun: Json = response | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield _event("created", response=begun)
    yield _event("in_progress", response=begun)
    for index, item in enumerate(response["output"]):
        blanks: Json = {"summary": [], "encrypted_content": None, "content": [], "arguments": ""}
        opened = {name: blanks.get(name, value) for name, value in item.items()} | {"status": "in_progress"}
        yield _event("output_item.added", output_index=index, item=opened)
        yield from (event | {"output_index": index, "item_id": item["id"]} for event in _item_events(item))
        yield _event("output_item.done", output_index=index, item=item)
    yield _event(response["status"], response=response)


def _item_events(item: Json) -> Iterator[Json]:
    match item:
        case {"summary": [part]}:
            yield from _part_events("reasoning_summary_part", "reasoning_summary_text", part, summary_index=0)
        case {"content": [part]}:
            yield from _part_events("content_part", part["type"], part, content_index=0)
        case _:
            yield from _text_events("function_call_arguments", "arguments", item["arguments"])


def _part_events(part_kind: str, text_kind: str, part: Json, **place: int) -> Iterator[Json]:
    field = "refusal" if "refusal" in part else "text"
    extras: Json = {"logprobs": []} if text_kind == "output_text" else {}
    yield _event(f"{part_kind}.added", part=part | {field: ""}, **place)
    yield from (event | place | extras for event in _text_events(text_kind, field, part[field]))
    yield _event(f"{part_kind}.done", part=part, **place)


def _text_events(kind: str, field: str, text: object) -> Iterator[Json]:
    yield from (_event(f"{kind}.delta", delta=piece) for piece in pieces(text))
    yield _event(f"{kind}.done", **{field: text})


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}
