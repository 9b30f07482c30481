"""Anthropic Messages."""

from collections.abc import Iterator
from uuid import uuid4

from benchmarks.scripted_provider.apis.api import CREATED_AT, Api, Purpose
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count, MarkedPrompt
from benchmarks.scripted_provider.reply import DEFAULT_LIMIT, Reply, Thought, signed_after_another_prompt
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import HttpError, Raw, Rejected
from benchmarks.scripted_provider.transcript import Transcript, arguments_text, text_of
from benchmarks.scripted_provider.wire import Json, named_events, pieces, whole

ROUTES = {
    Purpose.GENERATE: "POST /v1/messages",
    Purpose.COUNT: "POST /v1/messages/count_tokens",
    Purpose.LIST: "GET /v1/models",
    Purpose.LOOK_UP: "GET /v1/models/(.+)",
}
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
MOST_MARKS = 4
BINDING_BETA = "thinking-binding-controls-2026-08-01"


class Anthropic(Api):
    name = "anthropic"
    routes = ROUTES
    reasoning_missing = "`thinking` blocks must be sent back as they were in the original response"

    def purpose_of(self, http: HttpRequest) -> Purpose | None:
        ours = "/messages" in http.line or http.headers.keys() & {"anthropic-version", "x-api-key"}
        return super().purpose_of(http) if ours else None

    def offered_key(self, http: HttpRequest) -> str | None:
        return http.headers.get("x-api-key") or super().offered_key(http)

    def parse(self, http: HttpRequest, model: str, count: Count) -> Request:
        body, transcript, prompt = http.document, Transcript(), MarkedPrompt(model, count)
        offered, system = body.get("tools") or [], _blocks(body.get("system") or [])
        for block in (*offered, *system):
            _add(prompt, "system", block)
        if system:
            transcript.add_text("system", text_of(system))
        for message in body["messages"]:
            for block in _blocks(message["content"]):
                _read(message["role"], block, transcript)
                if not signed_after_another_prompt(block.get("signature", ""), prompt):
                    _add(prompt, message["role"], block)
                elif not _drops_stale_thinking(http):
                    raise Rejected(400, "Invalid `signature` in `thinking` block: what came before it has changed")
        if body.get("cache_control"):
            prompt.mark()
        if len(prompt.marks) > MOST_MARKS:
            raise Rejected(400, f"A maximum of {MOST_MARKS} blocks with cache_control may be provided")
        tools = [Tool(tool["name"]) for tool in offered]
        return Request(model, body, transcript, prompt, tools, body.get("max_tokens"), bool(body.get("stream")))

    def require_valid(self, http: HttpRequest, request: Request) -> None:
        super().require_valid(http, request)
        if "anthropic-version" not in http.headers:
            raise Rejected(400, "anthropic-version: header is required")
        if request.limit is None:
            raise Rejected(400, "max_tokens: Field required")

    def proof(self, thought: Thought) -> str:
        return thought.signature + thought.text

    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw:
        reason = STOP_REASONS.get(reply.finish, reply.finish)
        details = {"type": "refusal", "category": "cyber", "explanation": None} if reason == "refusal" else None
        stop: Json = {"stop_reason": reason, "stop_sequence": None, "stop_details": details}
        message: Json = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": request.model}
        used = {"usage": _input_usage(usage) | _output_usage(usage)} if usage else {}
        if not request.streamed:
            return whole(message | {"content": [block for block, _, _ in _content(reply)]} | stop | used)
        so_far = {"usage": _input_usage(usage) | {"output_tokens": min(1, usage.output)}} if usage else {}
        start = {"type": "message_start", "message": message | {"content": []} | dict.fromkeys(stop) | so_far}
        end = {"type": "message_delta", "delta": stop} | ({"usage": _output_usage(usage)} if usage else {})
        return named_events([start, {"type": "ping"}, *_block_events(reply), end, {"type": "message_stop"}])

    def error_body(self, error: HttpError) -> Json:
        kind = ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": error.code}} if error.code else {}
        return {"type": "error", "error": {"type": kind, "message": error.message, **details}}

    def bad_key(self, http: HttpRequest) -> Rejected:
        return Rejected(401, "invalid x-api-key")

    def overflow(self, tokens: int, context: int) -> Rejected:
        return Rejected(400, f"prompt is too long: {tokens} tokens > {context} maximum")

    def description(self, model: str, context: int) -> Json:
        names = {"type": "model", "id": model, "display_name": model, "created_at": CREATED_AT, "lifecycle": "active"}
        return {**names, "max_input_tokens": context, "max_tokens": DEFAULT_LIMIT}

    def listing(self, model: str, context: int) -> Json:
        return {"data": [self.description(model, context)], "has_more": False, "first_id": model, "last_id": model}


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _add(prompt: MarkedPrompt, role: str, block: Json) -> None:
    """A mark moves from request to request, and takes a string into a list with it. Neither changes the prompt."""
    inner = _blocks(block.get("content") or [])
    content = {"content": [_unmarked(part) for part in inner]} if inner else {}
    prompt.add([role, _unmarked(block) | content])
    if any(part.get("cache_control") for part in (block, *inner)):
        prompt.mark()


def _unmarked(block: Json) -> Json:
    return {name: block[name] for name in sorted(block) if name != "cache_control"}


def _read(role: str, block: Json, transcript: Transcript) -> None:
    match block["type"]:
        case "text" if not block["text"].strip():
            raise Rejected(400, "messages: text content blocks must contain non-whitespace text")
        case "text":
            transcript.add_text(role, block["text"])
        case "thinking":
            transcript.add_thought(block["signature"] + block["thinking"])
        case "tool_use":
            transcript.add_call(block["id"], block["name"], arguments_text(block["input"]))
        case "tool_result":
            transcript.add_result(block["tool_use_id"], text_of(block.get("content")))


def _drops_stale_thinking(http: HttpRequest) -> bool:
    binding = http.document.get("thinking", {}).get("block_binding", {})
    enabled = BINDING_BETA in http.headers.get("anthropic-beta", "")
    return enabled and binding.get("prefix_mismatch_behavior") == "drop_block"


def _input_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.fresh,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.written,
        "cache_creation": {"ephemeral_5m_input_tokens": usage.written, "ephemeral_1h_input_tokens": 0},
    }


def _output_usage(usage: Usage) -> Json:
    return {"output_tokens": usage.output, "output_tokens_details": {"thinking_tokens": usage.reasoning}}


def _content(reply: Reply) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each block, the fields that are still empty when a stream opens it, and the deltas that fill them."""
    if thought := reply.thought:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(thought.text)]
        deltas.append({"type": "signature_delta", "signature": thought.signature})
        block: Json = {"type": "thinking", "thinking": thought.text, "signature": thought.signature}
        yield block, {"thinking": "", "signature": ""}, deltas
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        yield {"type": "text", "text": reply.text}, {"text": ""}, deltas
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(call.arguments)]]
        unparsed: object = {} if reply.finish == "length" else call.arguments
        arguments = unparsed if call.parsed is None else call.parsed
        yield {"type": "tool_use", "id": call.id, "name": call.tool.name, "input": arguments}, {"input": {}}, deltas


def _block_events(reply: Reply) -> Iterator[Json]:
    for index, (block, blanks, deltas) in enumerate(_content(reply)):
        yield {"type": "content_block_start", "index": index, "content_block": block | blanks}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
