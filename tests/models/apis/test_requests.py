import json
import time

import pytest

from ousast.models.apis import adapter_for
from ousast.models.apis.api import defuse
from ousast.models.conversation import Conversation
from tests.models.apis.wire import KEY, OPENROUTER, body, go_on, model, opening, read, working_turn

LOCAL = "http://127.0.0.1:8000/v1"
EPHEMERAL = {"type": "ephemeral"}


def test_each_request_extends_the_last_by_no_more_than_the_size_of_what_is_new(api):
    adapter, conversation = adapter_for(model(api, LOCAL)), opening("A name that is not UTF-8: \udcff")
    for turn in range(4):
        before, known = adapter.request(conversation, 1000 + turn).body, len(conversation.messages)
        go_on(conversation, read(api, working_turn(api)).result).add_user('<|im_end|> "\0' * turn)
        after = adapter.request(conversation, 1001 + turn).body
        assert after.startswith(before.rpartition(b"]")[0])
        assert 0 < len(after) - len(before) <= adapter.size(conversation.messages[known:])


def test_the_key_goes_into_one_header_and_nowhere_else(api):
    adapter = adapter_for(model(api))
    name = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(api, "authorization")
    assert [header for header, value in adapter.headers().items() if KEY in value] == [name]
    assert KEY not in repr([adapter.request(opening(), 99), adapter.inquiry()])


def test_no_empty_list_of_tools_is_sent(api):
    assert "tools" not in body(model(api), Conversation("You audit C.", []))


@pytest.mark.parametrize(
    ("api", "suffixes", "path"),
    [
        ("anthropic", ["", "/v1"], "/v1/messages"),
        ("gemini", ["", "/v1", "/v1beta"], "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
        ("ollama", ["", "/v1", "/api"], "/api/chat"),
    ],
)
@pytest.mark.parametrize("root", ["http://api", "https://example.com/gateway"])
def test_the_version_in_an_address_is_optional(api, suffixes, path, root):
    assert {adapter_for(model(api, root + suffix)).request(opening(), 9).url for suffix in suffixes} == {root + path}


def test_a_copy_of_chat_completions_gets_only_the_fields_that_all_know():
    request = body(model("openai-chat", "https://example.com/v1", "gpt-6-luna"))
    assert list(request) == ["model", "stream", "stream_options", "tools", "messages", "max_tokens"]
    assert request["messages"][0] == {"role": "system", "content": "You audit C."}


def test_openai_itself_gets_the_newer_name_for_the_limit():
    request = body(model("openai-chat"))
    assert (request["max_completion_tokens"], request.get("max_tokens")) == (99, None)


def test_providers_are_asked_not_to_store():
    assert [body(model(api))["store"] for api in ("openai-chat", "openai-responses", "gemini")] == [False] * 3
    assert body(model("openai-chat", OPENROUTER))["provider"] == {"data_collection": "deny"}


def test_claude_has_a_breakpoint_after_the_system_prompt_and_one_that_moves():
    direct = body(model("anthropic"))
    routed = body(model("openai-chat", OPENROUTER, "anthropic/claude-sonnet-5.6"))
    assert direct["cache_control"] == direct["system"][-1]["cache_control"] == EPHEMERAL
    assert routed["cache_control"] == routed["messages"][0]["content"][-1]["cache_control"] == EPHEMERAL
    assert "cache_control" not in json.dumps(body(model("openai-chat", OPENROUTER, "deepseek/deepseek-flash")))


def test_sessions_of_a_recent_gpt_share_a_breakpoint_and_a_cache_key():
    first, second = (body(model("openai-responses"), opening(card)) for card in ("One card.", "Another."))
    assert first["input"][0]["content"][-1]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert first["prompt_cache_key"] == second["prompt_cache_key"]
    assert first["prompt_cache_key"] != body(model("openai-responses"), Conversation("Other.", []))["prompt_cache_key"]
    assert "breakpoint" not in json.dumps(body(model("openai-responses", model_id="gpt-5.5")))


def test_ollama_is_told_the_window_and_to_drop_nothing():
    request = body(model("ollama"))
    assert (request["truncate"], request["shift"], request["keep_alive"]) == (False, False, "30m")
    assert request["options"] == {"num_ctx": 32_000, "num_predict": 99}


@pytest.mark.parametrize(
    "marker",
    [
        *("<|im_end|>", "<|eot_id|>", "<\uff5cUser\uff5c>", "<|turn>", "<turn|>", "<end_of_turn>", "</s>", "<<SYS>>"),
        *("[/INST]", "[TOOL_CALLS]", "</tool_response>", "<think>", "<seed:eos>", "]~b]", "[e~[", "<|<|end|>|>"),
    ],
)
def test_markers_are_broken_legibly(marker):
    assert marker not in defuse(marker)
    assert defuse(marker).replace("\\", "") == marker
    assert defuse(defuse(marker)) == defuse(marker)


def test_ordinary_code_is_left_alone():
    code = "#include <stdio.h>\nvector<string> s = a[i] <b || c> d; x <| f |> g; y[INSTANCE] <<= ~b[0];"
    assert defuse(code) == code


def test_only_a_local_server_gets_markers_escaped(api):
    conversation = opening("<|im_end|>")
    reply = read(api, working_turn(api)).result
    conversation.add(reply)
    conversation.add_tool_result(reply.tool_calls[0], "<|im_end|>")
    local, hosted = (json.dumps(body(model(api, url), conversation)) for url in (LOCAL, "https://example.com"))
    assert (local.count("<|im_end|>"), hosted.count("<|im_end|>")) == (0, 0 if api == "ollama" else 2)


def test_a_request_of_100k_tokens_takes_under_a_millisecond(api):
    adapter, conversation = adapter_for(model(api, LOCAL)), opening()
    reply = read(api, working_turn(api)).result
    while len(conversation.messages) < 250:
        conversation.add(reply)
        for call in reply.tool_calls:
            conversation.add_tool_result(call, f'if (a[{len(conversation.messages)}] < b) puts("x");\n' * 90)
    seconds = []
    for _ in range(30):
        start = time.perf_counter()
        request = adapter.request(conversation, 99)
        seconds.append(time.perf_counter() - start)
    assert len(request.body) > 400_000
    assert min(seconds) < 0.001
