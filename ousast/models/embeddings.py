"""Vectors from an OpenAI-compatible /embeddings endpoint, metered like any other call."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import orjson

from ousast.meter.usage import Usage
from ousast.models.adapter import Answer
from ousast.models.apis.draft import MISSHAPEN
from ousast.models.apis.events import parse
from ousast.models.apis.openai_chat import OpenAIChat
from ousast.models.client import MeteredClient
from ousast.models.conversation import Finish, Reply
from ousast.models.failures import ContextOverflow, ProviderError
from ousast.models.gauge import MESSAGE_FRAMING
from ousast.models.jobs import ModelJob
from ousast.models.live import CallAttempt
from ousast.models.transport import HttpRequest, HttpResponse

_LEAST_OUTPUT = 1
"""An embedding has no output, but a reservation of none would be taken for one of any size."""


def embed(client: MeteredClient, texts: Sequence[str]) -> list[list[float]]:
    """One call, with a row of its own in the ledger."""
    with client.launch(ModelJob.EMBED, ModelJob.EMBED, kind="decision") as launch:
        model = launch.ticket.model
        # No token is shorter than a byte, so what is left fits the window.
        texts = [text.encode()[: model.context].decode(errors="ignore") for text in texts]
        request = HttpRequest(f"{model.base_url}/embeddings", orjson.dumps({"model": model.id, "input": texts}))
        bound = sum(len(text.encode()) + MESSAGE_FRAMING for text in texts)
        read = partial(_read, OpenAIChat(model))

        def call(on_answer: Callable[[], None]) -> CallAttempt:
            answer, free = client.exchange(launch.ticket, bound, lambda _: request, read, on_answer, _LEAST_OUTPUT)
            return CallAttempt(answer.result, free)

        if vectors := _vectors(client.insist(model, None, call).wire, len(texts)):
            return vectors
        raise ProviderError(f"{request.url} did not answer with one embedding for each text.")


def _read(api: OpenAIChat, response: HttpResponse) -> Answer:
    if response.status is None or response.broken:
        return Answer(api.no_answer(response))
    if response.free:
        failure = api.read(response).result
        # An excerpt cannot be rolled over into a fresh context, as a conversation can.
        return Answer(ProviderError(str(failure)) if isinstance(failure, ContextOverflow) else failure)
    reply = Reply("", (), Finish.STOP, response.body)
    with suppress(*MISSHAPEN):
        document = parse(response.body)
        tokens = document["usage"].get("prompt_tokens") or document["usage"]["total_tokens"]
        if type(tokens) is int and tokens > 0:
            usage = Usage(tokens, cache_read=0, cache_write=0, output=0, reasoning=0)
            return Answer(reply, usage, api.key.quote(document.get("model") or "") or None)
    return Answer(reply)


def _vectors(body: bytes, count: int) -> list[list[float]] | None:
    with suppress(*MISSHAPEN, OverflowError):
        by_index = {item.get("index", at): item["embedding"] for at, item in enumerate(parse(body)["data"])}
        vectors = [[*map(float, by_index[index])] for index in range(count)]
        if all(len(vector) == len(vectors[0]) > 0 and math.isfinite(sum(vector)) for vector in vectors):
            return vectors
    return None
