import json

import pytest

from ousast.models.apis import adapter_for
from ousast.models.conversation import Finish
from ousast.models.failures import AccountError, Busy, ContextOverflow, PassingFailure, ProviderError
from ousast.models.transport import HttpResponse
from tests.models.apis.wire import KEY, OPENROUTER, events, model, read, working_turn

EXHAUSTED = {"status": "RESOURCE_EXHAUSTED"}


def error(message="It failed", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "content", "failure"),
    [
        (401, error(type="authentication_error"), AccountError),
        (400, [error("API key not valid. Please pass a valid API key.", status="INVALID_ARGUMENT")], AccountError),
        (402, error("Insufficient Balance"), AccountError),
        (429, error(type="insufficient_quota", code="credit_balance_exhausted"), AccountError),
        (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), AccountError),
        (400, error("Your credit balance is too low"), AccountError),
        (429, error("Your prepayment credits are depleted.", **EXHAUSTED), AccountError),
        (429, error("Quota exceeded for metric: requests, limit: 0, model: pro", **EXHAUSTED), AccountError),
        (400, error("Model Not Exist"), AccountError),
        (404, {"error": "model 'x' not found"}, AccountError),
        (400, {"error": "x does not support tools"}, AccountError),
        (404, b"<html>Not here</html>", AccountError),
        (307, b"", AccountError),
        (400, error("This was flagged", code="cyber_policy"), AccountError),
        (429, error(code="rate_limit_exceeded"), Busy),
        (429, error("You exceeded your current quota, check your plan and billing details.", **EXHAUSTED), Busy),
        (503, error(code="server_is_overloaded"), Busy),
        (529, error(type="overloaded_error"), Busy),
        (500, error(), PassingFailure),
        (502, b"Bad gateway", PassingFailure),
        (408, b"", PassingFailure),
        (400, error(code="context_length_exceeded"), ContextOverflow),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), ContextOverflow),
        (400, error("The input token count exceeds the maximum number of tokens allowed"), ContextOverflow),
        (400, error("Provider returned error", metadata={"raw": "prompt is too long"}), ContextOverflow),
        (413, b"", ContextOverflow),
        (429, error("Request too large for this model on tokens per min", code="rate_limit_exceeded"), ContextOverflow),
        (400, error("Unknown parameter"), ProviderError),
    ],
)
def test_an_error_is_known_by_its_status_and_its_words(api, status, content, failure):
    assert type(read(api, content, status).result) is failure


@pytest.mark.parametrize(
    ("api", "last", "failure"),
    [
        ("openai-chat", events(error(code=402)), AccountError),
        ("openai-chat", events(error(code=429)), Busy),
        ("openai-chat", events({"choices": [{"finish_reason": "error", **error(code=429)}]}), Busy),
        ("openai-chat", events({"choices": [{"finish_reason": "error"}]}), PassingFailure),
        ("openai-chat", events({"choices": [{"finish_reason": "insufficient_system_resource"}]}), Busy),
        ("openai-responses", events({"type": "error", "code": "rate_limit_exceeded", "message": "Wait"}), Busy),
        ("openai-responses", events({"type": "error", **error(code="context_length_exceeded")}), ContextOverflow),
        ("openai-responses", events({"response": {"status": "failed", **error(code="cyber_policy")}}), AccountError),
        ("openai-responses", events({"response": {"status": "failed", **error(code="server_error")}}), PassingFailure),
        ("anthropic", events({"type": "error", **error(type="overloaded_error")}), Busy),
        ("anthropic", events({"type": "error", **error(type="api_error")}), PassingFailure),
        ("anthropic", events({"type": "error", **error(type="billing_error")}), AccountError),
        (
            "anthropic",
            events({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}}),
            ContextOverflow,
        ),
        ("gemini", json.dumps(error(code=503, status="UNAVAILABLE"), indent=2).encode(), Busy),
        ("gemini", events({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), ProviderError),
        ("gemini", events({"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]}), AccountError),
        ("ollama", b'{"error": "the runner stopped"}\n', PassingFailure),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_an_error_inside_a_successful_stream(api, last, failure):
    begun = b"".join(working_turn(api).splitlines(keepends=True)[:2])
    result, usage, *_ = read(api, begun + last)
    assert (type(result), usage) == (failure, None)


@pytest.mark.parametrize(
    ("status", "headers", "content", "delay"),
    [
        (429, {"retry-after": "7200"}, error("Try again in 1s"), 7200),
        (429, {"retry-after-ms": "250"}, error(), 0.25),
        (429, {}, error("Please retry in 3.5s.", details=[{"retryDelay": "37s"}], **EXHAUSTED), 37),
        (429, {}, error("Please try again in 1m30.5s."), 90.5),
        (429, {}, error("Please try again in 20ms."), 0.02),
        (429, {}, error("Try again in a while."), None),
        (402, {"retry-after": "5"}, error(), 5),
    ],
)
def test_a_busy_provider_names_its_delay(status, headers, content, delay):
    result = read("openai-chat", content, status, headers).result
    assert (type(result), result.delay) == (Busy, delay)


def test_openrouter_is_busy_when_its_upstream_is_down():
    assert type(adapter_for(model("openai-chat", OPENROUTER)).read(HttpResponse(502)).result) is Busy


@pytest.mark.parametrize(
    ("status", "verdict", "failure"), [(500, "false", ProviderError), (400, "true", PassingFailure)]
)
def test_the_providers_own_verdict_on_a_retry_counts(status, verdict, failure):
    assert type(read("anthropic", error(), status, {"x-should-retry": verdict}).result) is failure


@pytest.mark.parametrize(("status", "content"), [(400, error(code="content_filter")), (403, error("It was flagged"))])
def test_a_filter_refuses_without_ending_the_run(api, status, content):
    assert read(api, content, status).result.finish is Finish.REFUSED


def test_an_error_is_safe_to_print(api):
    said = str(read(api, error(f"Wrong key: {KEY}\n\x1b[2J\ud800"), 401).result)
    assert said.endswith("answered HTTP 401: Wrong key: [key] [2J. Check the key in MY_KEY.")
