"""Gemini's generateContent and streamGenerateContent."""

import json
from uuid import uuid4

from benchmarks.scripted_provider.apis.api import Api, Purpose
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count, Prompt
from benchmarks.scripted_provider.reply import DEFAULT_LIMIT, Reply, Thought
from benchmarks.scripted_provider.request import Request, Tool
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import HttpError, Raw, Rejected
from benchmarks.scripted_provider.transcript import Transcript, arguments_text, text_of
from benchmarks.scripted_provider.wire import Json, data_events, pieces, whole

ROUTES = {
    Purpose.GENERATE: r"POST /v1\w*/models/(.+):(?:generateContent|streamGenerateContent)",
    Purpose.COUNT: r"POST /v1\w*/models/(.+):countTokens",
    Purpose.LIST: r"GET /v1\w*/models",
    Purpose.LOOK_UP: r"GET /v1\w*/models/(.+)",
}
FINISH_REASONS = {
    "stop": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "refusal": "PROHIBITED_CONTENT",
}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
DETAIL_TYPE = "type.googleapis.com/google.rpc."
ROLES = {"user": "user", "model": "assistant"}


class Gemini(Api):
    name = "gemini"
    routes = ROUTES
    count_field = "totalTokens"
    reasoning_missing = "Function call is missing a thought_signature in functionCall parts"

    def purpose_of(self, http: HttpRequest) -> Purpose | None:
        ours = not http.line.startswith("GET /v1/") or self.offered_key(http)
        return super().purpose_of(http) if ours else None

    def offered_key(self, http: HttpRequest) -> str | None:
        return http.headers.get("x-goog-api-key") or http.query.get("key")

    def parse(self, http: HttpRequest, model: str, count: Count) -> Request:
        body = http.document.get("generateContentRequest", http.document)
        transcript, prompt, offered = Transcript(), Prompt(model, count), body.get("tools") or []
        prompt.add(offered)
        if system := body.get("systemInstruction"):
            prompt.add(system)
            transcript.add_text("system", text_of(system["parts"]))
        prompt.add(*body["contents"])
        for content in body["contents"]:
            if not content["parts"]:
                raise Rejected(400, "contents.parts must not be empty")
            for part in content["parts"]:
                _read(ROLES[content.get("role", "user")], part, transcript)
        tools = [Tool(function["name"]) for tool in offered for function in tool.get("functionDeclarations", ())]
        limit = body.get("generationConfig", {}).get("maxOutputTokens")
        return Request(model, body, transcript, prompt, tools, limit, http.line.endswith(":streamGenerateContent"))

    def require_valid(self, http: HttpRequest, request: Request) -> None:
        super().require_valid(http, request)
        if request.streamed and http.query.get("alt") != "sse":
            raise Rejected(400, "This server streams only with alt=sse")

    def proof(self, thought: Thought) -> str:
        return thought.signature

    def wants_reasoning_back(self, request: Request, message: Json) -> bool:
        return "tool_calls" in message

    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw:
        parts, finish = _parts(request, reply), FINISH_REASONS.get(reply.finish, reply.finish)
        if reply.finish == "tool_calls" and any(call.parsed is None for call in reply.calls):
            finish = "MALFORMED_FUNCTION_CALL"
        head = {"modelVersion": request.model, "responseId": uuid4().hex}
        if not request.streamed:
            return whole(_chunk(parts, usage, finishReason=finish) | head)
        so_far = Usage(usage.prompt) if usage else None
        chunks = [*(_chunk([part], so_far) for part in parts[:-1]), _chunk(parts[-1:], usage, finishReason=finish)]
        return data_events(chunk | head for chunk in chunks)

    def error_body(self, error: HttpError) -> Json:
        details = [{"@type": f"{DETAIL_TYPE}ErrorInfo", "reason": error.code}] if error.code else []
        if seconds := error.headers.get("retry-after"):
            details.append({"@type": f"{DETAIL_TYPE}RetryInfo", "retryDelay": f"{seconds}s"})
        status = STATUSES.get(error.status, "UNKNOWN")
        return {"error": {"code": error.status, "message": error.message, "status": status, "details": details}}

    def bad_key(self, http: HttpRequest) -> Rejected:
        return Rejected(400, "API key not valid. Please pass a valid API key.", "API_KEY_INVALID")

    def overflow(self, tokens: int, context: int) -> Rejected:
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({context})."
        return Rejected(400, message)

    def description(self, model: str, context: int) -> Json:
        return {
            "name": f"models/{model}",
            "displayName": model,
            "inputTokenLimit": context,
            "outputTokenLimit": DEFAULT_LIMIT,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }

    def listing(self, model: str, context: int) -> Json:
        return {"models": [self.description(model, context)]}


def _read(role: str, part: Json, transcript: Transcript) -> None:
    if call := part.get("functionCall"):
        transcript.add_call(call.get("id"), call["name"], arguments_text(call.get("args", {})))
        if "thoughtSignature" in part and len(transcript.messages[-1]["tool_calls"]) == 1:
            transcript.add_thought(part["thoughtSignature"])
    elif result := part.get("functionResponse"):
        transcript.add_result(result.get("id"), _result_text(result["response"]), result["name"])
    elif "text" in part and not part.get("thought"):
        transcript.add_text(role, part["text"])


def _result_text(response: Json) -> str:
    """A result must be an object, so clients wrap plain text under a name of their choosing."""
    match list(response.values()):
        case [str(text)]:
            return text
        case _:
            return json.dumps(response)


def _parts(request: Request, reply: Reply) -> list[Json]:
    """A call is sent whole or not at all. The signature goes on the first call, or else on the last text."""
    split = pieces if request.streamed else lambda text: [text] if text else []
    parts: list[Json] = [{"text": piece} for piece in split(reply.text)]
    calls = [call for call in reply.calls if call.parsed is not None]
    parts += [{"functionCall": {"name": call.tool.name, "args": call.parsed}} for call in calls]
    if thought := reply.thought:
        if parts:
            parts[0 if calls else -1]["thoughtSignature"] = thought.signature
        if request.body.get("generationConfig", {}).get("thinkingConfig", {}).get("includeThoughts"):
            parts.insert(0, {"text": thought.text, "thought": True})
    return parts


def _chunk(parts: list[Json], usage: Usage | None, **ending: str) -> Json:
    """As in any protobuf message, what is empty or zero is left out."""
    content: Json = {"role": "model", "parts": parts} if parts else {"role": "model"}
    chunk: Json = {"candidates": [{"content": content, "index": 0, **ending}]}
    if usage:
        counts = {
            "promptTokenCount": usage.prompt,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.total,
        }
        chunk["usageMetadata"] = {name: tokens for name, tokens in counts.items() if tokens}
    return chunk
