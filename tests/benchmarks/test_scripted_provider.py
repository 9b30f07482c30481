"""The makers' own SDKs judge whether the scripted provider speaks their APIs."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import anthropic
import httpx
import ollama
import openai
import pytest
from google import genai

from benchmarks.scripted_provider import (
    MODEL,
    BrokenStream,
    Call,
    Garbage,
    HttpError,
    NoUsage,
    Say,
    ScriptedProvider,
    Thinking,
)

KEY = "made-up-key"
SYSTEM, TASK, RESULT = "You audit C.", "Find the bug.", "int main;"
SCHEMA = {"type": "object", "properties": {"ref": {"type": "string"}}}
MARK = {"cache_control": {"type": "ephemeral"}}


class Agent:
    """`turn` streams one reply, answers its calls, and gives the text, the finish and (prompt, cached, output)."""

    def __init__(self, provider, key=KEY, limit=1000, forgetful=False):
        self.client = self.connect(provider.base_url, key)
        self.limit = limit
        self.forgetful = forgetful
        self.history = self.opening()

    def opening(self):
        return [{"role": "user", "content": TASK}]

    def models(self):
        return [model.id for model in self.client.models.list()] + [self.client.models.retrieve(MODEL).id]


class ChatAgent(Agent):
    api, cut_off, refused, overflow = "openai-chat", "length", "content_filter", "maximum context length"

    def connect(self, url, key):
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)

    def turn(self):
        chunks = self.client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "system", "content": SYSTEM}, *self.history],
            tools=[{"type": "function", "function": {"name": "audit_read", "parameters": SCHEMA}}],
            max_completion_tokens=self.limit,
            stream=True,
            stream_options={"include_usage": True},
        )
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in chunks:
            state.handle_chunk(chunk)
        (choice,), usage = state.current_completion_snapshot.choices, state.current_completion_snapshot.usage
        self.history.append(choice.message.model_dump(exclude={"reasoning_content"} if self.forgetful else None))
        for call in choice.message.tool_calls or ():
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": RESULT})
        counts = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens
        return choice.message.content, choice.finish_reason, counts


class ResponsesAgent(ChatAgent):
    api, cut_off = "openai-responses", "max_output_tokens"

    def turn(self):
        tool = {"type": "function", "name": "read", "parameters": SCHEMA}
        with self.client.responses.stream(
            model=MODEL,
            instructions=SYSTEM,
            input=self.history,
            tools=[{"type": "namespace", "name": "mcp__audit", "description": "", "tools": [tool]}],
            max_output_tokens=self.limit,
        ) as stream:
            response = list(stream)[-1].response
        self.history += [item.to_dict() for item in response.output if not self.forgetful or item.type != "reasoning"]
        for call in (item for item in response.output if item.type == "function_call"):
            assert call.namespace == "mcp__audit"
            self.history.append({"type": "function_call_output", "call_id": call.call_id, "output": RESULT})
        usage, details = response.usage, response.incomplete_details
        counts = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
        return response.output_text, details and details.reason, counts


class AnthropicAgent(Agent):
    api, cut_off, refused, overflow = "anthropic", "max_tokens", "refusal", "prompt is too long"

    def connect(self, url, key):
        return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)

    def turn(self, **options):
        tools = [{"name": "mcp__audit__read", "input_schema": SCHEMA}]
        with self.client.messages.stream(
            model=MODEL, system=SYSTEM, messages=self.history, tools=tools, max_tokens=self.limit, **MARK, **options
        ) as stream:
            text, message = "".join(stream.text_stream), stream.get_final_message()
        kept = [block for block in message.content if not self.forgetful or block.type != "thinking"]
        self.history.append({"role": "assistant", "content": kept})
        if calls := [block for block in kept if block.type == "tool_use"]:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT} for call in calls]
            self.history.append({"role": "user", "content": results})
        usage = message.usage
        prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        return text, message.stop_reason, (prompt, usage.cache_read_input_tokens, usage.output_tokens)


class GeminiAgent(Agent):
    api, cut_off, refused, overflow = "gemini", "MAX_TOKENS", "SAFETY", "exceeds the maximum number of tokens"

    def connect(self, url, key):
        return genai.Client(vertexai=False, api_key=key, http_options={"base_url": url})

    def opening(self):
        return [{"role": "user", "parts": [{"text": TASK}]}]

    def models(self):
        found = [*self.client.models.list(), self.client.models.get(model=MODEL)]
        return [model.name.removeprefix("models/") for model in found]

    def turn(self):
        config = {
            "system_instruction": SYSTEM,
            "tools": [{"function_declarations": [{"name": "mcp_audit_read", "parameters_json_schema": SCHEMA}]}],
            "max_output_tokens": self.limit,
        }
        chunks = list(self.client.models.generate_content_stream(model=MODEL, contents=self.history, config=config))
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        kept = [part.model_copy(update={"thought_signature": None}) for part in parts] if self.forgetful else parts
        self.history.append({"role": "model", "parts": kept})
        if names := [part.function_call.name for part in parts if part.function_call]:
            results = [{"function_response": {"name": name, "response": {"output": RESULT}}} for name in names]
            self.history.append({"role": "user", "parts": results})
        usage = chunks[-1].usage_metadata
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        counts = usage.prompt_token_count, usage.cached_content_token_count or 0, output
        return "".join(part.text or "" for part in parts), chunks[-1].candidates[0].finish_reason, counts


class OllamaAgent(Agent):
    api, cut_off, refused, overflow = "ollama", "length", "stop", "exceeds the context length"

    def connect(self, url, key):
        return ollama.Client(url, headers={"authorization": f"Bearer {key}"})

    def models(self):
        assert "tools" in self.client.show(MODEL).capabilities
        return [model.model.removesuffix(":latest") for model in self.client.list().models]

    def turn(self):
        messages = [{"role": "system", "content": SYSTEM}, *self.history]
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        lines = list(self.client.chat(MODEL, messages, tools=tools, stream=True, options={"num_predict": self.limit}))
        text = "".join(line.message.content for line in lines)
        thinking = "" if self.forgetful else "".join(line.message.thinking or "" for line in lines)
        calls = [call for line in lines for call in line.message.tool_calls or ()]
        self.history.append({"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls})
        self.history += [{"role": "tool", "tool_name": call.function.name, "content": RESULT} for call in calls]
        return text, lines[-1].done_reason, (lines[-1].prompt_eval_count, 0, lines[-1].eval_count)


AGENTS = [ChatAgent, ResponsesAgent, AnthropicAgent, GeminiAgent, OllamaAgent]
SDK_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, genai.errors.APIError, ollama.ResponseError)
HELLO = [{"role": "user", "content": "Hi"}]
PLAIN_REQUESTS = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages?beta=true": {"messages": HELLO, "max_tokens": 99},
    f"/v1beta/models/{MODEL}:generateContent": {"contents": [{"parts": [{"text": "Hi"}]}]},
    "/api/chat": {"messages": HELLO, "stream": False},
}

every_sdk = pytest.mark.parametrize("kind", AGENTS, ids=lambda kind: kind.api)
every_path = pytest.mark.parametrize("path", PLAIN_REQUESTS)


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Plays the steps in order and repeats the last. The provider's `seen` holds what the script was given."""

    def start(*steps, **options):
        def script(messages):
            provider.seen.append(messages)
            return steps[min(len(provider.seen), len(steps)) - 1]

        provider = stack.enter_context(ScriptedProvider(script, **options))
        provider.seen = []
        return provider

    return start


@pytest.fixture
def hire(stack):
    def start(kind, provider, **options):
        agent = kind(provider, **options)
        stack.enter_context(agent.client)
        return agent

    return start


def post(provider, path, **fields):
    body = {"model": MODEL} | PLAIN_REQUESTS.get(path, {}) | fields
    url = httpx.URL(provider.base_url).join(path)
    return httpx.post(url, json=body, headers={"anthropic-version": "2023-06-01"}, trust_env=False)


def cache_use(provider, texts, marked):
    blocks = [{"type": "text", "text": text} | (MARK if text in marked else {}) for text in texts]
    usage = post(provider, "/v1/messages", messages=[{"role": "user", "content": blocks}], max_tokens=9).json()["usage"]
    return usage["input_tokens"], usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]


@every_sdk
def test_a_streamed_tool_loop_adds_up_to_the_bill(serve, hire, kind):
    first = Thinking("The entry point comes first, then its callee.", [Call("read", ref="main"), Call("read", ref="f")])
    last = Thinking("That is all.", Say("There is nothing wrong with this code."))
    provider = serve(first, Call("read", ref="g"), last, api=kind.api, key=KEY)
    agent = hire(kind, provider)
    texts, _, counts = zip(*(agent.turn() for _ in range(3)), strict=True)
    prompt, cached, output = map(sum, zip(*counts, strict=True))
    bill = provider.bill
    assert texts[-1] == last.reply.text
    assert (bill.calls, bill.tokens - bill.output, bill.output) == (3, prompt, output)
    assert bill.cached_input > 0
    assert cached == bill.cached_input or kind is OllamaAgent  # Its SDK drops the cached count.
    calls = [
        {"id": f"call_2_{number}", "type": "function", "function": {"name": "read", "arguments": json.dumps(arguments)}}
        for number, arguments in enumerate([{"ref": "main"}, {"ref": "f"}])
    ]
    assert provider.seen[1] == [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": TASK},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": call["id"], "content": RESULT} for call in calls),
    ]
    assert (b'"read"' in provider.bodies[-1]) == (kind in (ResponsesAgent, OllamaAgent))


@every_sdk
def test_forgotten_reasoning_and_unanswered_calls_are_rejected(serve, hire, kind):
    provider = serve(Thinking("Look first.", Call("read", ref="main")), api=kind.api)
    forgetful, silent = hire(kind, provider, forgetful=True), hire(kind, provider)
    forgetful.turn()
    silent.turn()
    silent.history.pop()
    for agent, complaint in (forgetful, "reasoning|thinking|thought"), (silent, "Each tool call"):
        with pytest.raises(SDK_ERRORS, match=complaint):
            agent.turn()
    assert provider.bill.calls == 2


@every_sdk
def test_a_reply_ends_at_the_limit_or_in_a_refusal(serve, hire, kind):
    steps = Say("word " * 50), Call("read", ref="word " * 50), Say("No.", "content_filter")
    provider = serve(*steps, api=kind.api, count=lambda text: len(text.split()))
    agent = hire(kind, provider, limit=7)
    assert agent.turn()[:2] == ("word " * 7, kind.cut_off)
    agent.history = agent.opening()
    assert agent.turn()[1] == kind.cut_off
    assert provider.bill.output == 14
    agent.history = agent.opening()
    assert agent.turn()[1] == kind.refused


@every_sdk
def test_errors_and_lookups_are_free(serve, hire, kind):
    provider = serve(HttpError(429, "Slow down."), api=kind.api, key=KEY, context=200)
    agent = hire(kind, provider)
    assert set(agent.models()) == {MODEL}
    with pytest.raises(SDK_ERRORS, match=r"key|unauthorized"):
        hire(kind, provider, key="wrong").models()
    assert provider.requests == provider.bodies == []
    with pytest.raises(SDK_ERRORS, match="Slow down"):
        agent.turn()
    agent.history *= 50
    with pytest.raises(SDK_ERRORS, match=kind.overflow):
        agent.turn()
    assert provider.bill.calls == 0


@every_path
def test_spoiled_replies_are_billed(serve, path):
    provider = serve(Garbage(), Garbage("message"), NoUsage(), BrokenStream())
    call, message, unreported = (post(provider, path).text for _ in range(3))
    assert "main]" in call or "MALFORMED_FUNCTION_CALL" in call
    assert '{"garbage"' in message
    assert not [word for word in ("_tokens", "TokenCount", "eval_count") if word in unreported]
    with pytest.raises(httpx.RemoteProtocolError):
        post(provider, path)
    assert provider.bill.calls == 4


def test_anthropic_caches_at_marks_and_looks_back_twenty_blocks(serve):
    provider = serve(Say("Done."), count=lambda _: 7)
    texts = [str(number) for number in range(50)]
    assert cache_use(provider, texts[:5], marked=[]) == (50, 0, 0)
    assert cache_use(provider, texts[:5], marked=["2"]) == (20, 0, 30)
    assert cache_use(provider, texts[:5], marked=["1"]) == (30, 0, 20)
    assert cache_use(provider, texts[:22], marked=["21"]) == (0, 30, 190)
    assert cache_use(provider, texts[:42], marked=["41"]) == (0, 0, 420)


def test_requests_in_flight_together_each_pay_for_the_cache_write(stack, tmp_path):
    together = Barrier(3, timeout=30)
    price = {"input": 2.0, "cached_input": 0.2, "cache_write": 2.5, "output": 10.0}

    def script(messages):
        together.wait()
        return Say("Done.")

    provider = stack.enter_context(ScriptedProvider(script, "anthropic", price=price, count=lambda _: 7, delay=0.01))
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: cache_use(provider, ["a"], marked=["a"]), range(3))) == {(0, 0, 10)}
    assert (provider.most_at_once, provider.bill.usd) == (3, pytest.approx(3 * (10 * 2.5 + 7 * 10) / 1e6))
    model = tomllib.loads(provider.config(tmp_path).read_text())["models"][MODEL]
    assert (model["api"], model["price"]) == ("anthropic", price)


def test_anthropic_binds_thinking_to_what_came_before(serve, hire):
    agent = hire(AnthropicAgent, serve(Thinking("Look first.", Call("read", ref="main")), api="anthropic"))
    agent.turn()
    agent.turn()
    agent.history[2]["content"][0]["content"] = "Shortened."
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        agent.turn()
    agent.turn(
        extra_body={"thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}},
        extra_headers={"anthropic-beta": "thinking-binding-controls-2026-08-01"},
    )


def test_other_models_counts_and_props_answer_only_as_asked(serve):
    strict, lenient = serve(Say("")), serve(Say(""), any_model=True, slots=2, context=4096)
    answers = [post(one, "/v1/messages/count_tokens", model="other", messages=HELLO) for one in (strict, lenient)]
    answers += [httpx.get(httpx.URL(one.base_url).join("/props"), trust_env=False) for one in (strict, lenient)]
    assert [answer.status_code for answer in answers] == [404, 200, 404, 200]
    assert answers[-1].json() == {"total_slots": 2, "default_generation_settings": {"n_ctx": 4096}}
    assert (lenient.requests, lenient.bill.calls) == ([], 0)
