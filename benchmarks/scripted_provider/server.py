"""HTTP on loopback, with no knowledge of models."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from benchmarks.scripted_provider.steps import Raw, Rejected
from benchmarks.scripted_provider.wire import Json


@dataclass(frozen=True)
class HttpRequest:
    line: str
    """The method and the path, such as `GET /props`."""
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def document(self) -> Json:
        with suppress(ValueError):
            if isinstance(document := json.loads(self.body or b"{}"), dict):
                return document
        raise Rejected(400, "The body is not a JSON object")


class Server(ThreadingHTTPServer):
    """Hangs up when `answer` gives None."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[HttpRequest], Raw | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        with suppress(ConnectionError):  # A cancelled client hangs up.
            if (request := self._receive()) and (reply := self.server.answer(request)):
                self._send(reply)

    def do_GET(self) -> None:
        self.do_POST()

    def do_HEAD(self) -> None:
        """Clients use this to warm a connection."""
        self._send(Raw(b""))

    def _receive(self) -> HttpRequest | None:
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return None
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        return HttpRequest(f"{self.command} {unquote(url.path)}", dict(parse_qsl(url.query)), headers, body)

    def _send(self, reply: Raw) -> None:
        kind = "text/event-stream" if reply.body.startswith((b"data:", b"event:")) else "application/json"
        self.send_response(reply.status)
        for name, value in {"content-type": kind, "content-length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Stay quiet."""
