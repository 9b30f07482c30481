import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ousast.errors import OusastError
from ousast.models.apis.draft import documents
from ousast.models.conversation import Finish
from ousast.models.failures import PassingFailure, ProviderError
from tests.models.apis.wire import KEY, body, events, go_on, model, opening, read, working_turn

JUNK = st.sampled_from([None, True, -1, 10**30, 0.5, float("nan"), "", "x", "\ud800", [], [7], [{}], {}, {"type": 7}])


def returned(api, stream):
    """What follows the first user message in the next request."""
    request = body(model(api), go_on(opening(), read(api, stream).result))
    history = request.get("messages") or request.get("input") or request["contents"]
    return history[1 if api in ("anthropic", "gemini") else 2 :]


def test_a_streamed_turn_is_put_together(api):
    reply, usage, served_model, *_ = read(api, working_turn(api))
    assert (reply.text, reply.finish, served_model) == ("Reading.", Finish.STOP, "served")
    assert [call[1:] for call in reply.tool_calls] == [("read", '{"ref":"main"}')] * 2
    assert len({call.id for call in reply.tool_calls}) == 2
    assert (usage.prompt, usage.output) == (100, 30)


def test_anthropic_gets_its_thinking_back_and_all_results_in_one_message():
    turn, results = returned("anthropic", working_turn("anthropic"))
    assert turn["content"][:2] == [
        {"type": "thinking", "thinking": "Look first.", "signature": "c2VhbA=="},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
    ]
    assert turn["content"][-1] == {"type": "tool_use", "id": "c1", "name": "read", "input": {"ref": "main"}}
    assert [result["tool_use_id"] for result in results["content"]] == ["c0", "c1"]


def test_responses_gets_every_finished_item_back():
    reasoning, message, *calls = returned("openai-responses", working_turn("openai-responses"))
    assert (reasoning["encrypted_content"], message["phase"]) == ("c2VhbA==", "commentary")
    assert [item["call_id"] for item in calls] == ["c0", "c1"] * 2


def test_gemini_gets_each_signature_on_its_part_and_only_ids_of_its_own():
    turn, results = returned("gemini", working_turn("gemini"))
    assert [part.get("thoughtSignature") for part in turn["parts"]] == [None, None, "c2VhbA==", None]
    assert [part["functionResponse"].get("id") for part in results["parts"]] == [None, "c1"]


def test_ollama_gets_its_thinking_back_and_the_name_of_each_tool():
    turn, *results = returned("ollama", working_turn("ollama"))
    assert (turn["thinking"], [result["tool_name"] for result in results]) == ("Look first.", ["read"] * 2)


@pytest.mark.parametrize(
    ("api", "ending", "instead", "finish"),
    [
        ("openai-chat", b'reason": "tool_calls"', b'reason": "length"', Finish.CUT_OFF),
        ("openai-chat", b'reason": "tool_calls"', b'reason": "content_filter"', Finish.REFUSED),
        ("openai-responses", b'"completed", "output"', b'"incomplete", "output"', Finish.CUT_OFF),
        ("openai-responses", b'"output_text", "text"', b'"refusal", "refusal"', Finish.REFUSED),
        (
            "openai-responses",
            b'"completed", "output"',
            b'"incomplete", "incomplete_details": {"reason": "content_filter"}, "output"',
            Finish.REFUSED,
        ),
        ("anthropic", b'reason": "tool_use"', b'reason": "max_tokens"', Finish.CUT_OFF),
        ("anthropic", b'reason": "tool_use"', b'reason": "refusal"', Finish.REFUSED),
        ("gemini", b"STOP", b"MAX_TOKENS", Finish.CUT_OFF),
        ("gemini", b"STOP", b"PROHIBITED_CONTENT", Finish.REFUSED),
        ("ollama", b'"stop"', b'"length"', Finish.CUT_OFF),
    ],
)
def test_an_unfinished_turn_has_no_calls_and_is_billed(api, ending, instead, finish):
    reply, usage, *_ = read(api, working_turn(api).replace(ending, instead))
    assert (reply.text, reply.finish, reply.tool_calls, usage.output) == ("Reading.", finish, (), 30)
    assert b'"read"' not in reply.wire


def test_thinking_that_was_cut_off_before_its_signature_is_not_sent_back():
    message = {"type": "message", "stop_reason": "max_tokens", "content": [{"type": "thinking", "thinking": "Hm"}]}
    assert returned("anthropic", message)[0]["content"] == [{"type": "text", "text": "(nothing)"}]


def test_broken_arguments_reach_the_tool_but_not_anthropic():
    stream = working_turn("anthropic").replace(b'\\"main\\"}', b"oops")
    assert read("anthropic", stream).result.tool_calls[0].arguments == '{"ref":oops'
    assert returned("anthropic", stream)[0]["content"][-1]["input"] == {}


def test_refusals_without_any_content():
    details = {"type": "refusal", "category": "cyber", "explanation": "Not this."}
    claude = read("anthropic", {"type": "message", "content": [], "stop_reason": "refusal", "stop_details": details})
    usage = {"promptTokenCount": 9, "totalTokenCount": 9}
    gemini = read("gemini", events({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": usage}))
    assert (claude.result.finish, claude.result.text) == (Finish.REFUSED, "Not this.")
    assert (gemini.result.finish, gemini.usage.output) == (Finish.REFUSED, 0)


def test_a_stream_that_breaks_anywhere_never_understates_the_bill(api):
    stream = working_turn(api)
    for end in range(len(stream)):
        result, usage, *_ = read(api, stream[:end], broken="reset")
        assert usage is None or usage.output == 30
        assert type(result) is PassingFailure or len(result.tool_calls) == 2


def test_a_stream_that_just_stops_is_worth_another_try(api):
    result, usage, *_ = read(api, b"".join(working_turn(api).splitlines(keepends=True)[:4]))
    assert (type(result), usage) == (PassingFailure, None)


@pytest.mark.parametrize("content", [b"", b"<html>", b"{}", b"[]", b"7", b"{" * 9, b"[" * 100_000, b"\xff\0"], ids=len)
def test_junk_is_a_malformed_reply(api, content):
    result, usage, *_ = read(api, content)
    assert (type(result), usage) == (ProviderError, None)


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places(value[name])


@settings(max_examples=300, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_no_value_in_a_reply_can_raise_or_spoil_the_next_request(api, data):
    stream = list(documents(working_turn(api)))
    holder, name = data.draw(st.sampled_from(list(places(stream))))
    holder[name] = data.draw(JUNK)
    result = read(api, events(*stream)).result
    if not isinstance(result, OusastError):
        json.dumps(body(model(api), go_on(opening(), result)), allow_nan=False, ensure_ascii=False).encode()


def test_an_echoed_key_is_taken_out(api):
    answer = read(api, working_turn(api, text=f"Your key: {KEY}").replace(b"served", KEY.encode()))
    assert (answer.result.text, answer.served_model) == ("Your key: [key]", "[key]")
    assert KEY.encode() not in answer.result.wire


def test_signed_reasoning_is_never_altered_and_never_kept_with_the_key_in_it():
    result, usage, *_ = read("anthropic", working_turn("anthropic", thought=KEY))
    assert (type(result), usage.output) == (ProviderError, 30)
