"""The files in replies/ were recorded from llama.cpp and Ollama servers."""

import pytest

from ousast.models.conversation import Finish
from ousast.models.failures import AccountError, ContextOverflow
from tests.models.apis.wire import read, recording

STOP, CUT_OFF = Finish.STOP, Finish.CUT_OFF
READ_MAIN = [("read_file", '{"path":"main.c"}')]


@pytest.mark.parametrize(
    ("api", "name", "text", "calls", "finish", "counts"),
    [
        ("openai-chat", "plain.json", "The capital of France", [], CUT_OFF, (37, 0, 30)),
        ("openai-chat", "streamed.sse", "Hello! I'm here to help you", [], CUT_OFF, (12, 1, 8)),
        ("openai-chat", "streamed_no_usage.sse", "Hello! I'm", [], CUT_OFF, (12, 11, 4)),
        ("openai-chat", "tool_call.json", "", READ_MAIN, STOP, (136, 0, 33)),
        ("openai-chat", "tool_call_streamed.sse", "", READ_MAIN, STOP, (136, 135, 33)),
        ("openai-chat", "tool_call_cut_off.json", "", [], CUT_OFF, (136, 135, 22)),
        ("openai-chat", "tool_result_turn.json", "<tool_response>", [], STOP, (200, 168, 22)),
        ("openai-chat", "cache_miss.json", "The `f1` function", [], CUT_OFF, (546, 1, 24)),
        ("openai-chat", "cache_hit.json", "The `f2` function", [], CUT_OFF, (546, 537, 24)),
        ("openai-chat", "json_schema.json", '{\n  "safe"', [], STOP, (18, 1, 14)),
        ("openai-responses", "responses_shape.json", "Hello! I'm here", [], STOP, (12, 11, 5)),
        ("anthropic", "anthropic_shape.json", "", READ_MAIN, STOP, (136, 135, 33)),
        ("anthropic", "anthropic_shape_streamed.sse", "Hello! I'm here", [], CUT_OFF, (12, 11, 5)),
        ("ollama", "ollama_plain.json", "The capital of France", [], CUT_OFF, (16, None, 4)),
        ("ollama", "ollama_truncated_history.json", "I'm glad you", [], CUT_OFF, (21, None, 4)),
        ("ollama", "ollama_truncated_single.json", "", [], STOP, (256, None, 1)),
    ],
)
def test_replies(api, name, text, calls, finish, counts):
    reply, usage, served_model, upstream, _ = read(api, recording(name))
    assert reply.text.startswith(text)
    assert [(call.name, call.arguments.replace(" ", "")) for call in reply.tool_calls] == calls
    assert (reply.finish, served_model, upstream) == (finish, "smol", None)
    assert (usage.prompt, usage.cache_read, usage.output) == counts


@pytest.mark.parametrize(
    ("api", "name", "status", "failure"),
    [
        ("openai-chat", "error_bad_key.json", 401, AccountError),
        ("openai-chat", "error_context_overflow.json", 400, ContextOverflow),
        ("ollama", "ollama_truncate_false.json", 400, ContextOverflow),
    ],
)
def test_errors(api, name, status, failure):
    assert type(read(api, recording(name), status).result) is failure
