import genai_prices
import pytest

from ousast.meter.usage import Usage, read_usage

CHAT = {"prompt_tokens": 100, "completion_tokens": 30}
OPENAI = CHAT | {
    "total_tokens": 130,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 25},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
RESPONSES = {
    "input_tokens": 100,
    "output_tokens": 30,
    "total_tokens": 130,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 25},
    "output_tokens_details": {"reasoning_tokens": 20},
}
ANTHROPIC = {
    "input_tokens": 15,
    "cache_read_input_tokens": 60,
    "cache_creation_input_tokens": 25,
    "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 5},
    "output_tokens": 30,
    "output_tokens_details": {"thinking_tokens": 20},
}
GEMINI = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 60,
    "candidatesTokenCount": 10,
    "thoughtsTokenCount": 20,
    "toolUsePromptTokenCount": 7,
    "totalTokenCount": 137,
}
INTERACTION = {
    "total_input_tokens": 100,
    "total_cached_tokens": 60,
    "total_output_tokens": 10,
    "total_thought_tokens": 20,
    "total_tool_use_tokens": 7,
}
TIMINGS = {"prompt_n": 41, "predicted_n": 31}
BYOK = {"cost": 0.25, "cost_details": {"upstream_inference_cost": 5}}
PLAIN, CACHED, FULL = Usage(100, output=30), Usage(100, 60, output=30), Usage(100, 60, 25, None, 30, 20)

SHAPES = {
    "openai": ({"usage": OPENAI}, FULL),
    "vllm": ({"usage": CHAT | {"prompt_tokens_details": None}}, PLAIN),
    "a zero that was sent": (
        {"usage": CHAT | {"prompt_tokens_details": {"cached_tokens": 0}}},
        Usage(100, 0, output=30),
    ),
    "deepseek": ({"usage": CHAT | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}}, CACHED),
    "openrouter": ({"usage": OPENAI | BYOK | {"is_byok": False}}, FULL._replace(cost=0.25)),
    "openrouter with the user's key": ({"usage": CHAT | BYOK | {"is_byok": True}}, PLAIN._replace(cost=5.25)),
    "a gateway to claude": ({"usage": CHAT | {"cache_read_input_tokens": 60}}, CACHED),
    "reasoning only in the total": ({"usage": CHAT | {"total_tokens": 150}}, Usage(100, output=50)),
    "reasoning beside the output": (
        {"usage": CHAT | {"completion_tokens_details": {"reasoning_tokens": 50}}},
        Usage(100, output=80, reasoning=50),
    ),
    "responses": ({"usage": RESPONSES}, FULL),
    "responses, streamed": ({"type": "response.completed", "response": {"usage": RESPONSES}}, FULL),
    "anthropic": ({"usage": ANTHROPIC}, FULL._replace(cache_write_1h=5)),
    "anthropic, writes only by lifetime": (
        {"usage": ANTHROPIC | {"cache_creation_input_tokens": None}},
        FULL._replace(cache_write_1h=5),
    ),
    "anthropic, first event": ({"message": {"usage": {"input_tokens": 100, "output_tokens": 30}}}, PLAIN),
    "anthropic, last event": ({"type": "message_delta", "usage": {"output_tokens": 30}}, Usage(output=30)),
    "gemini": ({"usageMetadata": GEMINI}, Usage(100, 60, None, None, 30, 20, 7)),
    "gemini, no output": ({"usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 9}}, Usage(9, output=0)),
    "gemini, only a prompt": ({"usageMetadata": {"promptTokenCount": 9}}, Usage(9)),
    "gemini interactions": ({"usage": INTERACTION}, Usage(100, 60, None, None, 30, 20, 7)),
    "ollama": ({"prompt_eval_count": 100, "eval_count": 30}, PLAIN),
    "ollama, cached": ({"prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 30}, CACHED),
    "llama.cpp": ({"usage": CHAT, "timings": TIMINGS | {"cache_n": 60}}, Usage(101, 60, output=31)),
    "llama.cpp, no cache count": ({"usage": CHAT, "timings": TIMINGS}, PLAIN),
    "llama.cpp, no total": ({"timings": TIMINGS}, Usage(output=31)),
}


@pytest.mark.parametrize(("document", "usage"), SHAPES.values(), ids=SHAPES)
def test_each_shape(document, usage):
    assert read_usage(document) == usage


@pytest.mark.parametrize(
    ("shape", "provider", "flavor", "model"),
    [
        ("openai", "openai", "chat", "gpt-6-luna"),
        ("responses", "openai", "responses", "gpt-6-luna"),
        ("anthropic", "anthropic", "default", "claude-haiku-5-5"),
        ("gemini", "google", "default", "gemini-3.8-flash"),
    ],
)
def test_genai_prices_reads_the_same(shape, provider, flavor, model):
    document = SHAPES[shape][0] | {"model": model, "modelVersion": model}
    ours, theirs = read_usage(document), genai_prices.extract_usage(document, provider_id=provider, api_flavor=flavor)
    assert ours.prompt + (ours.tool_prompt or 0) == theirs.usage.input_tokens
    assert (ours.cache_read, ours.output) == (theirs.usage.cache_read_tokens, theirs.usage.output_tokens)


@pytest.mark.parametrize("document", [None, 7, "usage", [], {}, {"usage": None}, {"usage": []}, {"usageMetadata": {}}])
def test_no_counts(document):
    assert read_usage(document) is None


@pytest.mark.parametrize(
    "block",
    [
        *(CHAT | {"completion_tokens": count} for count in (-1, True, "30", 1.5, float("nan"), 10**400, [])),
        CHAT | {"prompt_tokens": 0},
        CHAT | {"prompt_cache_hit_tokens": 101},
        ANTHROPIC | {"cache_creation_input_tokens": 4},
        ANTHROPIC | {"cache_read_input_tokens": -60},
    ],
)
def test_nonsense_is_disbelieved(block):
    assert read_usage({"usage": block}) is None


@pytest.mark.parametrize("cost", [-1, "0.25", True, float("inf"), {}])
def test_an_impossible_cost_leaves_the_counts(cost):
    assert read_usage({"usage": CHAT | {"cost": cost}}) == PLAIN
