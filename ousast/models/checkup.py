"""Sends a model's server free requests, so that a bad key or a wrong address is noticed before any work is done."""

import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

from ousast.models.apis import adapter_for
from ousast.models.apis.api import Api
from ousast.models.apis.complaints import Complaint
from ousast.models.apis.draft import MISSHAPEN, parse
from ousast.models.failures import AccountError
from ousast.models.model import Model
from ousast.models.transport import HttpRequest, HttpResponse, send

PATIENCE = timedelta(seconds=5)
RESTRICTED_KEY = r"missing scopes|insufficient permissions"
UNKNOWN_MODEL = r"model_not_found|no such model|not_found_error.*model|model.{0,200}\bnot found"


class ServerLimits(NamedTuple):
    """How many requests a server takes at once (`slots`), and its context window in tokens. None means not stated."""

    slots: int | None = None
    context: int | None = None


def check(model: Model, cancelled: threading.Event) -> ServerLimits:
    """Ask the model's server for its limits, and return them.

    Raise AccountError only if the key, the address or the model's name is certainly wrong. Other failures are ignored,
    because many servers that work well do not answer these requests.
    """
    api = adapter_for(model)

    def ask(request: HttpRequest) -> HttpResponse:
        return send(request, api.headers(), cancelled, patience=PATIENCE)

    listing = ask(api.inquiry())
    if not listing.sent:
        raise AccountError(f"{api.no_answer(listing)} Check `base_url`, and that the server is running.")
    _raise_if_certain(listing, api, model)
    server = ServerLimits()
    if model.api == "ollama":
        server = ServerLimits(1, _ollama_window(parse(listing.body), model))
    elif model.local and listing.status is not None:
        properties = ask(HttpRequest(f"{model.base_url.removesuffix('/v1')}/props"))
        if b'"llamacpp"' in listing.body:  # llama.cpp lists its model to anyone, but wants the key for /props.
            _raise_if_certain(properties, api, model)
        server = _llama_cpp(parse(properties.body)) or ServerLimits(None, _vllm_window(parse(listing.body), model))
    return server._replace(slots=model.slots or server.slots)


def _raise_if_certain(response: HttpResponse, api: Api, model: Model) -> None:
    if response.status not in (400, 401, 404):
        return
    complaint = Complaint.from_response(response)
    bad_key = complaint.is_bad_key and not complaint.says(RESTRICTED_KEY)
    knows_its_models = api.official or model.api == "ollama"
    if bad_key or (knows_its_models and response.status == 404 and complaint.says(UNKNOWN_MODEL)):
        raise AccountError(str(complaint.failure(model, api.key, response)))


def _llama_cpp(properties: Any) -> ServerLimits | None:
    with suppress(*MISSHAPEN):
        return ServerLimits(
            _count(properties["total_slots"]), _count(properties["default_generation_settings"]["n_ctx"])
        )
    return None


def _vllm_window(listing: Any, model: Model) -> int | None:
    with suppress(*MISSHAPEN):
        return _count({served["id"]: served for served in listing["data"]}[model.id]["max_model_len"])
    return None


def _ollama_window(shown: Any, model: Model) -> int | None:
    """Return the context window that Ollama will grant: the configured one, or the model's trained one if smaller."""
    with suppress(*MISSHAPEN):
        facts = shown["model_info"]
        trained = _count(facts[f"{facts['general.architecture']}.context_length"])
        return trained and min(trained, model.context)
    return None


def _count(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None
