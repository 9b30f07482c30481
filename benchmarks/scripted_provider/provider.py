"""Checks each request, asks the script, and bills the answer."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from benchmarks.scripted_provider.apis import APIS, route
from benchmarks.scripted_provider.apis.api import Api, Purpose
from benchmarks.scripted_provider.bill import PRICE, Bill, Usage
from benchmarks.scripted_provider.embeddings import EMBEDDER, embedding_list
from benchmarks.scripted_provider.prompt import Count, Prefix
from benchmarks.scripted_provider.reasoning import ReasoningRecord
from benchmarks.scripted_provider.reply import compose
from benchmarks.scripted_provider.request import Request
from benchmarks.scripted_provider.server import HttpRequest, Server
from benchmarks.scripted_provider.steps import Answer, BrokenStream, HttpError, NoUsage, Raw, Rejected, Say, Stall, Step
from benchmarks.scripted_provider.wire import Json, broken_off, utf8, whole

MODEL = "scripted"
CONTEXT = 128_000
REMEMBERED_COUNTS = 16_384


class ScriptedProvider:
    """`script` gets each request's messages in the shape of OpenAI Chat, on that request's own thread.

    The path of a request chooses its API: `api` only decides what `base_url` and `config` say.
    `count` turns text into tokens, in place of `bytes_per_token`. A prompt of more than `context` tokens is
    rejected. `slots` makes the server describe itself as llama.cpp does. Each reply waits `delay` seconds.
    """

    def __init__(
        self,
        script: Callable[[list[Json]], Step],
        api: str = "openai-chat",
        *,
        bytes_per_token: float = 3.5,
        key: str | None = None,
        price: Mapping[str, float] = PRICE,
        context: int | None = None,
        count: Count | None = None,
        delay: float = 0,
        slots: int | None = None,
        any_model: bool = False,
    ) -> None:
        self.bill = Bill(price=price)
        self.requests: list[Json] = []
        self.bodies: list[bytes] = []
        self.embedded: list[str] = []
        self.most_at_once = 0
        self._script = script
        self._api = APIS[api]
        self._key = key
        self._context = context
        # Each request repeats the blocks of the last, and a real tokenizer is slow.
        self._count = lru_cache(REMEMBERED_COUNTS)(count or (lambda text: math.ceil(len(utf8(text)) / bytes_per_token)))
        self._delay = delay
        self._slots = slots
        self._any_model = any_model
        self._in_flight = 0
        self._cache: set[Prefix] = set()
        self._script_names: dict[str, str] = {}
        self._reasoning = ReasoningRecord()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = Server(self._answer)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}{self._api.base_path}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, folder: Path) -> Path:
        """Write a config that names the priced model `scripted`. Its key, if any, is in SCRIPTED_KEY.

        It claims the usual context whatever the real one is, so that a client can be made to overflow.
        """
        price = ", ".join(f"{kind} = {rate}" for kind, rate in self.bill.price.items())
        lines = [
            f"[models.{MODEL}]",
            f'api = "{self._api.name}"',
            f'id = "{MODEL}"',
            f'base_url = "{self.base_url}"',
            f"context = {CONTEXT}",
            f"price = {{ {price} }}",
        ]
        if self._key:
            lines.append('key_env = "SCRIPTED_KEY"')
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "config.toml"
        path.write_text("\n".join(lines) + "\n")
        return path

    def _answer(self, http: HttpRequest) -> Raw | None:
        api, purpose = route(http)
        try:
            if http.line == "POST /v1/embeddings":
                return whole(self._embed(api, http))
            if purpose is not Purpose.GENERATE:
                return whole(self._free_answer(api, purpose, http))
            with self._tracking(http):
                return self._play(api, self._admit(api, http))
        except Rejected as rejection:
            return api.render_error(rejection.error)

    def _embed(self, api: Api, http: HttpRequest) -> Json:
        self._require_key(api, http)
        if api.model_named(http) != EMBEDDER:
            raise Rejected(404, "No such model", "model_not_found")
        texts = http.document["input"]
        usage = Usage(sum(map(self._count, texts)))
        with self._lock:
            self.embedded += texts
            self.bill.add(usage)
        return embedding_list(texts, usage.prompt)

    def _free_answer(self, api: Api, purpose: Purpose | None, http: HttpRequest) -> Json:
        context = self._context or CONTEXT
        if purpose is None or (purpose is Purpose.PROPS and self._slots is None):
            raise Rejected(404, f"Nothing answers {http.line}")
        self._require_key(api, http)
        match purpose:
            case Purpose.PROPS:
                return {"total_slots": self._slots, "default_generation_settings": {"n_ctx": context}}
            case Purpose.LIST:
                return api.listing(MODEL, context)
            case Purpose.LOOK_UP:
                return api.description(self._model(api, http), context)
            case _:
                return {api.count_field: self._parse(api, http).prompt.whole.tokens}

    @contextmanager
    def _tracking(self, http: HttpRequest) -> Iterator[None]:
        """Ends before the reply is sent, or a client's next request could overlap with the one it waited for."""
        document = http.document
        with self._lock:
            self.requests.append(document)
            self.bodies.append(http.body)
            self._in_flight += 1
            self.most_at_once = max(self.most_at_once, self._in_flight)
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1

    def _admit(self, api: Api, http: HttpRequest) -> Request:
        self._require_key(api, http)
        request = self._parse(api, http)
        api.require_valid(http, request)
        request.transcript.require_all_answered()
        if self._context is not None and (tokens := request.prompt.whole.tokens) > self._context:
            raise api.overflow(tokens, self._context)
        with self._lock:
            self._reasoning.require_returned(api, request)
            request.transcript.restore_names(self._script_names)
        return request

    def _require_key(self, api: Api, http: HttpRequest) -> None:
        if self._key and api.offered_key(http) != self._key:
            raise api.bad_key(http)

    def _model(self, api: Api, http: HttpRequest) -> str:
        if (model := api.model_named(http)) == MODEL or (model and self._any_model):
            return model
        raise Rejected(404, "No such model", "model_not_found")

    def _parse(self, api: Api, http: HttpRequest) -> Request:
        try:
            return api.parse(http, self._model(api, http), self._count)
        except (AttributeError, KeyError, TypeError) as error:
            raise Rejected(400, f"Malformed request: {error!r}") from error

    def _play(self, api: Api, request: Request) -> Raw | None:
        with self._lock:
            usage = request.prompt.usage(self._cache)
        match step := self._script(request.transcript.messages):
            case HttpError() | Raw():
                self._closed.wait(self._delay)
                return step if isinstance(step, Raw) else api.render_error(step)
            case Stall():
                with self._lock:
                    self.bill.add(usage)
                self._closed.wait()
                return None
            case BrokenStream(text):
                return broken_off(self._generate(api, request, Say(text), usage))
            case NoUsage(answer):
                return self._generate(api, request, answer, usage, report_usage=False)
            case _:
                return self._generate(api, request, step, usage)

    def _generate(self, api: Api, request: Request, answer: Answer, usage: Usage, report_usage: bool = True) -> Raw:
        reply = compose(answer, request, self._count)
        usage = replace(usage, output=reply.tokens, reasoning=reply.reasoning_tokens)
        with self._lock:
            self.bill.add(usage)
            self._reasoning.note(api, request, reply)
            self._script_names |= {call.tool.name: call.script_name for call in reply.calls}
        self._closed.wait(self._delay)
        with self._lock:  # Only now that the reply starts can other requests read what this one cached.
            self._cache |= request.prompt.entries()
        return api.render(request, reply, usage if report_usage else None)
