"""Test equipment: an OpenAI Chat server on loopback that says what a script tells it to.

It shares no code with ousast and keeps its own bill, so that the ledger can be checked against it.
"""

import hashlib
import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

MODEL = "scripted"
PRICE = {"input": 1.0, "cached_input": 0.1, "output": 4.0}
CHARACTERS_PER_CHUNK = 24


@dataclass(frozen=True)
class Say:
    text: str
    finish_reason: str = "stop"


class Call:
    def __init__(self, name: str, /, **arguments: object) -> None:
        self.name = name
        self.arguments = arguments


@dataclass(frozen=True)
class HttpError:
    """Not billed."""

    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stall:
    """Bills the prompt, then stays silent until the provider is closed."""


@dataclass(frozen=True)
class BrokenStream:
    """Bills the whole reply, and hangs up partway through it."""

    text: str = "This reply breaks off before its end."


@dataclass(frozen=True)
class NoUsage:
    """Bills the reply without reporting what it used."""

    reply: Say | Call | list[Call] = Say("Done.")


@dataclass(frozen=True)
class Raw:
    """These very bytes, such as a recording. Not billed."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Step = Say | Call | list[Call] | HttpError | Stall | BrokenStream | NoUsage | Raw


@dataclass
class Bill:
    calls: int = 0
    input: int = 0
    """Fresh input only."""
    cached_input: int = 0
    output: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.cached_input + self.output

    @property
    def usd(self) -> float:
        return sum(int(getattr(self, kind)) * rate for kind, rate in PRICE.items()) / 1e6


class ScriptedProvider:
    """`script` gets each request's messages, on that request's own thread."""

    def __init__(
        self, script: Callable[[list[Json]], Step], *, bytes_per_token: float = 3.5, key: str | None = None
    ) -> None:
        self.bill = Bill()
        self.requests: list[Json] = []
        self.bodies: list[bytes] = []
        self._script = script
        self._bytes_per_token = bytes_per_token
        self._key = key
        self._cache: set[bytes] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = _Server(self)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, folder: Path) -> Path:
        """Write a config that names the priced model `scripted`. Its key, if any, is in SCRIPTED_KEY."""
        price = ", ".join(f"{kind} = {rate}" for kind, rate in PRICE.items())
        lines = [
            f"[models.{MODEL}]",
            'api = "openai-chat"',
            f'id = "{MODEL}"',
            f'base_url = "{self.base_url}"',
        ]
        lines += ["context = 128000", f"price = {{ {price} }}"]
        if self._key:
            lines.append('key_env = "SCRIPTED_KEY"')
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "config.toml"
        path.write_text("\n".join(lines) + "\n")
        return path

    def answer(self, http: "_Handler", body: bytes) -> None:
        request = json.loads(body)
        with self._lock:
            self.requests.append(request)
            self.bodies.append(body)
        match step := self._objection(http, request) or self._script(request["messages"]):
            case HttpError(status, message, code, headers):
                http.send(status, json.dumps({"error": {"message": message, "code": code}}).encode(), headers)
            case Raw(content, status, headers):
                http.send(status, content, headers)
            case Stall():
                self._charge(request, 0)
                self._closed.wait()
            case BrokenStream(text):
                http.send(200, self._completion(request, Say(text)), {}, broken=True)
            case NoUsage(reply):
                http.send(200, self._completion(request, reply, with_usage=False), {})
            case _:
                http.send(200, self._completion(request, step), {})

    def _objection(self, http: "_Handler", request: Json) -> HttpError | None:
        if http.path != "/v1/chat/completions" or request.get("model") != MODEL:
            return HttpError(404, "No such model", "model_not_found")
        if self._key and (offered := http.headers["authorization"]) != f"Bearer {self._key}":
            return HttpError(401, f"Incorrect API key provided: {offered}", "invalid_api_key")
        messages = request["messages"]
        asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        if sorted(asked) != sorted(message["tool_call_id"] for message in messages if message["role"] == "tool"):
            return HttpError(400, "Each tool call needs exactly one tool message")
        return None

    def _completion(self, request: Json, reply: Say | Call | list[Call], with_usage: bool = True) -> bytes:
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or 100_000
        message, finish_reason, size = _compose(reply, int(limit * self._bytes_per_token), len(request["messages"]))
        usage = self._charge(request, min(limit, self._tokens(size)))
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish_reason}
            whole = {"object": "chat.completion", "model": MODEL, "choices": [choice]}
            return json.dumps(whole | ({"usage": usage} if with_usage else {})).encode()
        choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in _deltas(message)]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish_reason})
        chunks: list[Json] = [{"choices": [choice]} for choice in choices]
        if with_usage and request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [json.dumps({"object": "chat.completion.chunk", "model": MODEL} | chunk) for chunk in chunks]
        return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()

    def _charge(self, request: Json, output: int) -> Json:
        """The cache holds every prefix of whole messages that was ever sent."""
        prefix, prompt, cached = hashlib.sha256(), 0, 0
        with self._lock:
            for part in [request.get("tools", []), *request["messages"]]:
                text = json.dumps(part, ensure_ascii=False, separators=(",", ":")).encode()
                prefix.update(text)
                prompt += self._tokens(len(text)) + 3
                if prefix.digest() in self._cache:
                    cached = prompt
                self._cache.add(prefix.digest())
            self.bill.calls += 1
            self.bill.input += prompt - cached
            self.bill.cached_input += cached
            self.bill.output += output
        return {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0},
        }

    def _tokens(self, size: int) -> int:
        return math.ceil(size / self._bytes_per_token)


def _compose(reply: Say | Call | list[Call], room: int, turn: int) -> tuple[Json, str, int]:
    """The message cut to `room` characters, why it ended, and its uncut size."""
    if isinstance(reply, Say):
        size = len(reply.text)
        message = {"role": "assistant", "content": reply.text[:room]}
        return message, "length" if size > room else reply.finish_reason, size
    calls, size = [], 0
    for number, call in enumerate(reply if isinstance(reply, list) else [reply]):
        arguments = json.dumps(call.arguments)
        size += len(call.name)
        if size <= room:
            function = {"name": call.name, "arguments": arguments[: room - size]}
            calls.append({"id": f"call_{turn}_{number}", "type": "function", "function": function})
        size += len(arguments)
    return (
        {"role": "assistant", "content": None, "tool_calls": calls},
        "length" if size > room else "tool_calls",
        size,
    )


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None}
    for piece in _pieces(message["content"] or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> list[str]:
    return [text[start : start + CHARACTERS_PER_CHUNK] for start in range(0, len(text), CHARACTERS_PER_CHUNK)]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, provider: ScriptedProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        with suppress(ConnectionError):  # A cancelled client hangs up.
            length = int(self.headers["content-length"])
            if len(body := self.rfile.read(length)) == length:
                self.server.provider.answer(self, body)

    def send(self, status: int, body: bytes, headers: Mapping[str, str], broken: bool = False) -> None:
        kind = "text/event-stream" if body.startswith(b"data:") else "application/json"
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 3] if broken else body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Stay quiet."""
