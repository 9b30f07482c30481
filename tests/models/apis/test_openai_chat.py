"""The ways of the servers that copy Chat Completions."""

import json

import pytest

from ousast.models.conversation import Finish
from ousast.models.failures import ProviderError
from tests.models.apis import wire
from tests.models.apis.wire import events

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def stream(*deltas, **last):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return events(*chunks, {"choices": [{"finish_reason": "stop"}], "usage": USAGE, **last})


def read(content, **options):
    return wire.read("openai-chat", content, **options)


def test_deepseek_gets_its_reasoning_back_and_calls_without_index_or_id_are_told_apart():
    call = {"function": {"name": "read", "arguments": {"ref": "main"}}}
    deltas = {"reasoning_content": "Look "}, {"reasoning_content": "first."}, {"tool_calls": [call, call]}
    reply = read(stream(*deltas)).result
    message = json.loads(reply.wire)
    assert message["reasoning_content"] == "Look first."
    assert len({call["id"] for call in message["tool_calls"]} & {call.id for call in reply.tool_calls}) == 2


def test_openrouter_gets_whole_blocks_of_reasoning_back_and_names_its_upstream():
    block, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "eA=="}
    pieces = [block | {"text": "Look ", "signature": ""}, block | {"text": "first."}, block | {"signature": "c2ln"}]
    deltas = [{"reasoning": piece.get("text"), "reasoning_details": [piece]} for piece in [*pieces, sealed, sealed]]
    answer = read(b": OPENROUTER PROCESSING\n\n" + stream(*deltas, {"content": "Hi"}, provider="Anthropic"))
    details = [block | {"text": "Look first.", "signature": "c2ln"}, sealed, sealed]
    assert json.loads(answer.result.wire) == {"role": "assistant", "content": "Hi", "reasoning_details": details}
    assert answer.upstream == "Anthropic"


def test_running_counts_are_final_only_when_the_stream_is():
    running = events({"choices": [{"delta": {"content": "Hi"}}], "usage": USAGE})
    assert read(running).usage is None
    assert read(running + events({"choices": [{"finish_reason": "stop"}]}), broken="reset").usage is None
    assert read(running + events({"error": {"message": "Oops"}}) + b"data: [DONE]\n\n").usage is None
    assert read(running + b"data: [DONE]\n\n").usage.output == 10


@pytest.mark.parametrize("delta", [{"tool_calls": "nonsense"}, {"content": 7}])
def test_a_malformed_reply_is_billed_by_its_usage(delta):
    for content in (stream(delta), {"choices": [{"message": delta}], "usage": USAGE}):
        result, usage, *_ = read(content)
        assert (type(result), usage.output) == (ProviderError, 10)


def test_a_refusal_is_a_reply_of_its_own_kind():
    reply = read(stream({"refusal": "No."})).result
    assert (reply.finish, reply.text) == (Finish.REFUSED, "No.")


def test_surrogates_in_a_reply_are_joined_or_replaced():
    assert read(stream({"content": "\ud83d"}, {"content": "\ude00 \udc00"})).result.text == "\U0001f600 \ufffd"
