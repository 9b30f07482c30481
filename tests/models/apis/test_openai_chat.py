"""The files in replies/ were recorded from a llama.cpp server."""

import json
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from benchmarks.scripted_provider import Call, HttpError, Raw, Say
from ousast.models.conversation import Finish
from ousast.models.failures import AccountError, ContextOverflow, ProviderError
from ousast.models.openai_chat.adapter import OpenAIChat
from ousast.models.usage import Tokens

READ_MAIN = [("read_file", '{"path": "main.c"}')]
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def recording(name, status=200):
    return Raw((Path(__file__).parent / "replies" / name).read_bytes(), status)


def stream(*deltas, usage=USAGE):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"finish_reason": "stop"}], "usage": usage})
    return Raw("".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks).encode())


@pytest.mark.parametrize(
    ("name", "text", "calls", "finish", "usage"),
    [
        ("streamed.sse", "Hello! I'm here to help you", [], Finish.CUT_OFF, Tokens(11, 1, None, 8, None)),
        ("streamed_no_usage.sse", "Hello! I'm", [], Finish.CUT_OFF, None),
        ("tool_call_streamed.sse", "", READ_MAIN, Finish.STOP, Tokens(1, 135, None, 33, None)),
        ("tool_call.json", "", READ_MAIN, Finish.STOP, Tokens(136, 0, None, 33, None)),
        ("tool_call_cut_off.json", "", [], Finish.CUT_OFF, Tokens(1, 135, None, 22, None)),
        ("cache_hit.json", "The `f2` function", [], Finish.CUT_OFF, Tokens(9, 537, None, 24, None)),
    ],
)
def test_recorded_replies(rig, name, text, calls, finish, usage):
    test = rig(recording(name))
    reply = test.ask()
    assert reply.text.startswith(text)
    assert ([call[1:] for call in reply.tool_calls], reply.finish, reply.usage) == (calls, finish, usage)
    (row,) = test.rows()
    assert (row["served_model"], row["estimated"]) == ("smol", usage is None)


@pytest.mark.parametrize(
    ("step", "failure"),
    [
        (recording("error_bad_key.json", 401), AccountError),
        (recording("error_context_overflow.json", 400), ContextOverflow),
        (HttpError(400, "Too long", "context_length_exceeded"), ContextOverflow),
        (HttpError(402, "Insufficient Balance"), AccountError),
        (HttpError(429, "You exceeded your quota", "insufficient_quota"), AccountError),
        (HttpError(400, "Model Not Exist"), AccountError),
        (HttpError(400, "Blocked", "cyber_policy"), AccountError),
        (HttpError(400, "Unknown parameter"), ProviderError),
        (HttpError(500, headers={"x-should-retry": "false"}), ProviderError),
        (Raw(b"<html>Not here</html>", 404), AccountError),
    ],
)
def test_errors_that_no_retry_can_mend_cost_nothing(rig, step, failure):
    test = rig(step)
    with pytest.raises(failure):
        test.ask()
    assert len(test.provider.requests) == 1
    assert test.ledger.spent() == (0, 0, 0.0, False)


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>", b"{}", b'{"choices": [7]}', b'{"choices": [{"message": {"content": 7}}]}', b"{" * 9],
)
def test_a_malformed_reply_costs_one_launch(rig, body):
    test = rig(Raw(body), Say("Fine."))
    with pytest.raises(ProviderError, match="not a chat completion"):
        test.ask()
    assert test.ask().text == "Fine."
    assert [(row["outcome"], row["estimated"]) for row in test.rows()] == [("error", True), ("done", False)]


def test_a_malformed_reply_is_billed_by_its_usage(rig):
    test = rig(stream({"tool_calls": "nonsense"}))
    with pytest.raises(ProviderError):
        test.ask()
    assert test.ledger.spent() == (1, 110, pytest.approx(140e-6), False)


@pytest.mark.parametrize(
    ("more", "usage"),
    [
        ({"prompt_cache_hit_tokens": 60}, Tokens(40, 60, None, 10, None)),
        (
            {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}},
            Tokens(10, 60, 30, 10, None),
        ),
        ({"total_tokens": 150}, Tokens(100, None, None, 50, None)),
        ({"prompt_tokens": 0}, None),
        ({"completion_tokens": -1}, None),
        ({"prompt_cache_hit_tokens": 101}, None),
    ],
)
def test_usage_is_read_or_disbelieved(rig, more, usage):
    assert rig(stream({"content": "Hi"}, usage=USAGE | more)).ask().usage == usage


@pytest.mark.parametrize(
    "step",
    [stream({"refusal": "No."}), Say("No.", "content_filter"), HttpError(400, "No.", "content_filter")],
)
def test_a_refusal_is_a_reply_of_its_own_kind(rig, step):
    reply = rig(step).ask()
    assert (reply.finish, reply.text) == (Finish.REFUSED, "No.")


def test_an_error_inside_a_success_is_an_error(rig):
    with pytest.raises(AccountError, match="credit"):
        rig(Raw(b'data: {"error": {"code": 402, "message": "Out of funds"}}\n\n')).ask()


def test_each_request_extends_the_last_and_returns_the_reasoning(rig):
    call = {"function": {"name": "read", "arguments": {"ref": "main"}}}
    thinking = stream({"reasoning_content": "Look "}, {"reasoning_content": "first."}, {"tool_calls": [call, call]})
    test = rig(thinking, Call("read", ref="parse"), Say("Done."))
    conversation = test.conversation("A name that is not UTF-8: \udcff")
    while calls := test.ask(conversation).tool_calls:
        for call in calls:
            conversation.add_tool_result(call, "\ud800 \u2028 int main;")
    first, second, third = (body.rpartition(b"]")[0] for body in test.provider.bodies)
    assert second.startswith(first)
    assert third.startswith(second)
    returned = test.provider.requests[-1]["messages"][2]
    assert returned["reasoning_content"] == "Look first."
    assert len({call["id"] for call in returned["tool_calls"]}) == 2


def test_surrogates_in_a_reply_are_joined_or_replaced(rig):
    reply = rig(stream({"content": "\ud83d"}, {"content": "\ude00 \udc00"})).ask()
    assert reply.text == "\U0001f600 \ufffd"


def test_a_conversation_goes_on_after_a_call_was_cut_off(rig):
    test = rig(Call("read", ref="x" * 100_000), Say("Shorter."))
    conversation = test.conversation()
    assert test.ask(conversation).finish is Finish.CUT_OFF
    assert test.provider.bill.output == test.provider.requests[0]["max_tokens"]
    conversation.add_user("Be brief.")
    assert test.ask(conversation).text == "Shorter."


def test_openai_itself_gets_the_newer_name_for_the_limit(rig):
    test = rig(Say(""))
    adapter = OpenAIChat(replace(test.model, base_url="https://api.openai.com/v1"))
    body = json.loads(adapter.request(test.conversation(), 99).body)
    assert (body["max_completion_tokens"], body.get("max_tokens")) == (99, None)


def test_the_scripted_provider_also_answers_unstreamed(rig):
    provider = rig(Call("read", ref="main")).provider
    request = {"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]}
    answer = httpx.post(f"{provider.base_url}/chat/completions", json=request, trust_env=False).json()
    assert answer["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == '{"ref": "main"}'
    assert answer["usage"]["total_tokens"] == provider.bill.tokens
