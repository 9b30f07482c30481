"""Gets replies and embeddings from a provider's API.

Every request goes through `_pay_for`, which reserves its highest possible cost, sends it, and records the real cost.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import orjson

from ousast.meter.meter import Meter
from ousast.meter.usage import Usage
from ousast.models.apis import adapter_for
from ousast.models.apis.api import Api
from ousast.models.apis.draft import MISSHAPEN, parse
from ousast.models.apis.openai_chat import OpenAIChat
from ousast.models.billing import bill_for
from ousast.models.client import Client, Launch, ReplySource, Responder
from ousast.models.conversation import Answer, Conversation, Finish, Message, Reply
from ousast.models.conversation_size import MESSAGE_FRAMING, ConversationSize
from ousast.models.failures import AccountError, ContextOverflow, ProviderError, ReplayMiss
from ousast.models.jobs import ModelJob
from ousast.models.routing import Routes
from ousast.models.transport import HttpRequest, HttpResponse, send

_EMBEDDING_OUTPUT = 1
"""The output tokens to reserve for an embedding. It has none, but the budget would read zero as no limit at all."""


class ApiSource(ReplySource):
    def __init__(self, routes: Routes, meter: Meter) -> None:
        self._meter = meter
        self._apis = {model.name: adapter_for(model) for model in routes.models}

    def responder(self, launch: Launch) -> Responder:
        return ApiResponder(launch, self._apis[launch.model.name], self._meter)


class ApiResponder(Responder):
    def __init__(self, launch: Launch, api: Api, meter: Meter) -> None:
        super().__init__(launch)
        self._api = api
        self._size = ConversationSize(launch.model, api, meter)

    def reply_to(self, conversation: Conversation) -> Reply:
        size, api, model = self._size, self._api, self._launch.model
        size.follow(conversation)
        if size.window_is_full():
            raise ContextOverflow(f"The conversation has outgrown the window of `{model.name}`.")
        request_for = partial(api.request, conversation)

        def attempt(on_answer: Callable[[], None]) -> Answer:
            answer = self._pay_for(size.prompt_bound(conversation), request_for, api.read, on_answer)
            if isinstance(answer.result, Reply):
                size.learn(answer.result, answer.usage, answer.upstream)
            return answer

        prefix = conversation.fingerprints[0] if size.prefix_can_be_cached() else None
        return self._launch.pacer.call(attempt, prefix)

    def fresh_context_pays(self, conversation: Conversation) -> bool:
        return self._size.fresh_context_pays(conversation)

    def turns_to_keep(self, conversation: Conversation) -> Sequence[Message]:
        return self._size.turns_to_keep(conversation)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Get one vector for each text from an OpenAI-compatible /embeddings endpoint."""
        model = self._launch.model
        # No token is shorter than a byte, so the shortened texts fit the window.
        texts = [text.encode()[: model.context].decode(errors="ignore") for text in texts]
        request = HttpRequest(f"{model.base_url}/embeddings", orjson.dumps({"model": model.id, "input": texts}))
        bound = sum(len(text.encode()) + MESSAGE_FRAMING for text in texts)
        read = partial(_read_embeddings, OpenAIChat(model))
        attempt = partial(self._pay_for, bound, lambda _: request, read, output=_EMBEDDING_OUTPUT)
        if vectors := _vectors(self._launch.pacer.call(attempt).wire, len(texts)):
            return vectors
        raise ProviderError(f"{request.url} did not answer with one embedding for each text.")

    def _pay_for(
        self,
        prompt_bound: int,
        request_for: Callable[[int], HttpRequest],
        read: Callable[[HttpResponse], Answer],
        on_answer: Callable[[], None],
        output: int | None = None,
    ) -> Answer:
        """Send one request, and return its answer. `request_for` writes the request for a given output limit."""
        launch, client = self._launch, self._launch.client
        with client.budget.reserve(launch.task, prompt_bound, output=output) as worst:
            request = request_for(worst.tokens.output)
            call = client.ledger.reserve(launch.number, launch.record, worst)
            try:
                response = send(request, self._api.headers(), client.cancelled, on_answer=on_answer)
                answer = read(response)
            except BaseException:
                client.ledger.settle(call, worst, None)
                raise
            if response.free:
                client.ledger.release(call)
            else:
                client.ledger.settle(call, bill_for(launch.model.price, answer.usage) or worst, answer.served_model)
            if isinstance(answer.result, AccountError):
                client.budget.close(answer.result)
        return answer._replace(free=response.free)


def embed(client: Client, texts: Sequence[str]) -> list[list[float]]:
    """Embed the texts in one call, which gets its own row in the ledger."""
    if not isinstance(client.source, ApiSource):
        name = client.routes.tasks[ModelJob.EMBED].model.name
        raise ReplayMiss(f"The replay missed: an excerpt has no stored embedding from `{name}`.")
    with client.launch(ModelJob.EMBED, ModelJob.EMBED, kind="decision") as launch:
        assert isinstance(launch.responder, ApiResponder)
        return launch.responder.embed(texts)


def _read_embeddings(api: OpenAIChat, response: HttpResponse) -> Answer:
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
