"""Bodies to feed to the adapters, and requests to take from them."""

import json
import threading
from pathlib import Path

from ousast.models.apis import adapter_for
from ousast.models.conversation import Conversation, Reply, ToolSpec
from ousast.models.model import Model
from ousast.models.transport import HttpResponse, send

KEY = "made-up-key-123"
MAKERS = {
    "openai-chat": ("gpt-5.4", "https://api.openai.com/v1"),
    "openai-responses": ("gpt-6-luna", "https://api.openai.com/v1"),
    "anthropic": ("claude-haiku-5-5", "https://api.anthropic.com"),
    "gemini": ("gemini-3.8-flash", "https://generativelanguage.googleapis.com"),
    "ollama": ("qwen3", "http://127.0.0.1:11434"),
}
OPENROUTER = "https://openrouter.ai/api/v1"
READ = ToolSpec("read", "Read code.", {"type": "object", "properties": {"ref": {"type": "string"}}})


def model(api, base_url=None, model_id=None):
    """By default at its maker's address, which no test sends anything to."""
    usual_id, usual_url = MAKERS[api]
    return Model("mine", model_id or usual_id, api, base_url or usual_url, "MY_KEY", 32_000, 1000, None)


def opening(text="Find the bug."):
    conversation = Conversation("You audit C.", [READ])
    conversation.add_user(text)
    return conversation


def body(model, conversation=None):
    return json.loads(adapter_for(model).request(conversation or opening(), 99).body)


def read(api, content, status=200, headers=None, broken=None):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return adapter_for(model(api)).read(HttpResponse(status, headers or {}, data, broken))


def events(*documents):
    return "".join(f"data: {json.dumps(document)}\r\n\r\n" for document in documents).encode()


def recording(name):
    return (Path(__file__).parent / "replies" / name).read_bytes()


def ask(provider, api, conversation, output_limit=1000):
    """One turn with a scripted provider. A reply is added to the conversation, and its calls are answered."""
    adapter = adapter_for(model(api, provider.base_url, "scripted"))
    answer = adapter.read(send(adapter.request(conversation, output_limit), adapter.headers(), threading.Event()))
    if isinstance(answer.result, Reply):
        go_on(conversation, answer.result)
    return answer


def go_on(conversation, reply):
    conversation.add(reply)
    for call in reply.tool_calls:
        conversation.add_tool_result(call, "\ud800 \u2028 int main;")
    if not reply.tool_calls:
        conversation.add_user("Go on.")
    return conversation


def _chat(thought, text):
    calls = [
        {"index": n, "id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": ""}} for n in (0, 1)
    ]
    pieces = [{"index": n, "function": {"arguments": piece}} for piece in ('{"ref":', '"main"}') for n in (0, 1)]
    deltas = [{"content": text}, *({"tool_calls": [piece]} for piece in calls + pieces)]
    return events(
        *({"model": "served", "choices": [{"delta": delta}]} for delta in deltas),
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 30}},
    )


def _responses(thought, text):
    summary = [{"type": "summary_text", "text": thought}]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    call = {"type": "function_call", "name": "read", "arguments": '{"ref":"main"}', "status": "completed"}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary"}
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "c2VhbA=="},
        message | {"content": content},
        *(call | {"id": f"fc_{n}", "call_id": f"c{n}"} for n in (0, 1)),
    ]
    usage = {"input_tokens": 100, "output_tokens": 30, "total_tokens": 130}
    return events(
        {"type": "response.created", "response": {"model": "served", "status": "in_progress", "error": None}},
        {"type": "response.output_item.added", "item": items[0] | {"encrypted_content": "c2"}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"status": "completed", "output": [], "usage": usage}},
    )


def _anthropic(thought, text):
    arguments = [{"type": "input_json_delta", "partial_json": piece} for piece in ("", '{"ref":', '"main"}')]
    thinking = [{"type": "thinking_delta", "thinking": thought}, {"type": "signature_delta", "signature": "c2VhbA=="}]
    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
        ({"type": "redacted_thinking", "data": "aGlkZGVu"}, []),
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": text}]),
        *(({"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}}, arguments) for n in (0, 1)),
    ]
    start = {"model": "served", "content": [], "usage": {"input_tokens": 100, "output_tokens": 1}}
    documents = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        documents.append({"type": "content_block_start", "index": index, "content_block": block})
        documents += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    usage = {"input_tokens": None, "output_tokens": 30}
    return events(*documents, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage})


def _gemini(thought, text):
    call = {"name": "read", "args": {"ref": "main"}}
    parts = [
        {"text": thought, "thought": True},
        {"text": text[:2]},
        {"text": text[2:]},
        {"functionCall": call, "thoughtSignature": "c2VhbA=="},
        {"functionCall": call | {"id": "c1"}},
    ]
    running = {"modelVersion": "served", "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 1}}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "thoughtsTokenCount": 10}
    return events(
        *({"candidates": [{"content": {"role": "model", "parts": [part]}}], **running} for part in parts),
        {"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}], "usageMetadata": usage},
    )


def _ollama(thought, text):
    calls = [{"tool_calls": [{"function": {"index": n, "name": "read", "arguments": {"ref": "main"}}}]} for n in (0, 1)]
    messages = [{"thinking": thought}, {"content": text}, *calls]
    lines = [{"model": "served", "message": {"role": "assistant", **message}, "done": False} for message in messages]
    lines.append({"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 30})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def working_turn(api, thought="Look first.", text="Reading."):
    """A stream with reasoning where the API has any, a text and two calls, for 100 tokens in and 30 out."""
    return dict(zip(MAKERS, (_chat, _responses, _anthropic, _gemini, _ollama), strict=True))[api](thought, text)
