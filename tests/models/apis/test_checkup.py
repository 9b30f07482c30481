import json
import socket
import threading
from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks.scripted_provider import ScriptedProvider
from ousast.errors import Cancelled
from ousast.models import checkup
from ousast.models.checkup import ServerLimits
from ousast.models.failures import AccountError
from ousast.models.transport import HttpResponse
from tests.models.apis.wire import KEY, OPENROUTER, model

LOCAL = "http://127.0.0.1:8000/v1"


def check(model):
    return checkup.check(model, threading.Event())


@pytest.fixture
def answering(monkeypatch):
    """Stands in for the network, and returns the addresses that were asked."""

    def answer(status, document):
        def send(request, *arguments, **options):
            asked.append(request.url)
            return HttpResponse(status, {}, json.dumps(document).encode())

        asked = []
        monkeypatch.setattr(checkup, "send", send)
        return asked

    return answer


def test_a_key_is_checked_for_free(api, monkeypatch):
    with ScriptedProvider(None, api, key=KEY, context=9000) as provider:
        mine = model(api, provider.base_url, "scripted")
        assert check(mine).slots == (1 if api == "ollama" else None)
        assert check(replace(mine, slots=5)).slots == 5
        monkeypatch.setenv("MY_KEY", "another-key")
        with pytest.raises(AccountError, match="MY_KEY") as caught:
            check(mine)
    assert "another-key" not in str(caught.value)
    assert provider.bill.calls == 0


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_llama_cpp_tells_its_slots_and_its_window(api):
    with ScriptedProvider(None, api, slots=3, context=9000) as provider:
        assert check(model(api, provider.base_url, "scripted")) == ServerLimits(3, 9000)


def test_ollama_tells_its_window_and_its_models():
    with ScriptedProvider(None, "ollama", context=9000) as provider:
        mine = model("ollama", provider.base_url, "scripted")
        assert (check(mine), check(replace(mine, context=4000))) == (ServerLimits(1, 9000), ServerLimits(1, 4000))
        with pytest.raises(AccountError, match="serves `other`"):
            check(replace(mine, id="other"))


def test_vllm_tells_its_window(answering):
    answering(200, {"data": [{"id": "other", "max_model_len": 1}, {"id": "mine", "max_model_len": 9000}]})
    assert check(model("openai-chat", LOCAL, "mine")) == ServerLimits(None, 9000)


@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("openai-responses", {"code": "model_not_found", "message": "The model 'x' does not exist"}),
        ("anthropic", {"type": "not_found_error", "message": "model: x"}),
        ("gemini", {"status": "NOT_FOUND", "message": "Model is not found: models/x"}),
    ],
)
def test_only_a_maker_is_believed_that_a_model_is_unknown(answering, api, error):
    asked = answering(404, {"error": error})
    with pytest.raises(AccountError, match="serves `x`"):
        check(model(api, model_id="x"))
    assert asked[0].endswith("/models/x")
    assert check(model(api, "https://example.com/v1")) == ServerLimits()


def test_openrouter_is_asked_about_the_key(answering):
    asked = answering(200, {})
    check(model("openai-chat", OPENROUTER))
    assert asked == [f"{OPENROUTER}/key"]


@pytest.mark.parametrize(
    ("status", "document"),
    [
        *((status, "No") for status in (302, 400, 403, 404, 405, 429, 500, 501, 503)),
        (401, {"error": {"message": "Missing scopes: api.model.read"}}),
        (200, [1]),
        (200, {"total_slots": 0, "default_generation_settings": {"n_ctx": "x"}, "data": 7, "model_info": []}),
    ],
)
def test_what_is_not_certain_passes(answering, api, status, document):
    answering(status, document)
    assert {check(model(api)), check(model(api, LOCAL))} == {ServerLimits(1 if api == "ollama" else None)}


def test_silence_passes_and_a_closed_port_does_not(monkeypatch):
    monkeypatch.setattr(checkup, "PATIENCE", timedelta(seconds=0.2))
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        mine = model("openai-chat", f"http://127.0.0.1:{mute.getsockname()[1]}/v1")
        with pytest.raises(AccountError, match="that the server is running"):
            check(mine)
        mute.listen()
        assert check(mine) == ServerLimits()
        cancelled = threading.Event()
        cancelled.set()
        with pytest.raises(Cancelled):
            checkup.check(mine, cancelled)
