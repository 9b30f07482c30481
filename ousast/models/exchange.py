"""One request and its answer over httpx, on a connection that another thread can cut."""

import socket
import ssl
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any

import httpx

from ousast.errors import UsageError
from ousast.models.transport import LOOPBACK, HttpRequest, HttpResponse

# A reasoning model, or a local one reading a long prompt, may be silent for minutes.
TIMEOUT = httpx.Timeout(600, connect=15)
MAX_BODY_BYTES = 64 << 20


class Exchange:
    """Has a connection to itself: when a reused one fails, nobody knows whether the request was billed."""

    def __init__(self, request: HttpRequest, headers: Mapping[str, str], on_answer: Callable[[], None]) -> None:
        self.response: Future[HttpResponse] = Future()
        self._request = request
        self._headers = {"content-type": "application/json", **headers}
        self._on_answer = on_answer
        self._socket: socket.socket | None = None
        self._hung_up = False

    def run(self) -> None:
        try:
            self.response.set_result(self._exchange())
        except Exception as error:
            self.response.set_exception(error)

    def hang_up(self) -> None:
        """Wake the reader, and tell the provider to stop generating."""
        self._hung_up = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _exchange(self) -> HttpResponse:
        response, body = HttpResponse(), bytearray()
        try:
            with (
                _client(httpx.URL(self._request.url)) as client,
                client.stream(
                    "GET" if self._request.body is None else "POST",
                    self._request.url,
                    content=self._request.body,
                    headers=self._headers,
                    extensions={"trace": self._note_socket},
                ) as stream,
            ):
                response = HttpResponse(stream.status_code, stream.headers)
                for chunk in stream.iter_bytes():
                    if not body and stream.is_success:
                        self._on_answer()
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        return response._replace(broken="the reply is too large")
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
            return HttpResponse(broken=str(error), sent=False)
        except httpx.RequestError as error:
            response = response._replace(broken=str(error) or type(error).__name__)
        return response._replace(body=bytes(body))

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._hung_up:
                self.hang_up()


def _client(url: httpx.URL) -> httpx.Client:
    try:
        return httpx.Client(
            verify=_certificates(),
            timeout=TIMEOUT,
            follow_redirects=False,
            # Source meant for a model on this machine must not leave it through a proxy.
            trust_env=url.host not in LOOPBACK,
        )
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise UsageError("No connection can be set up. Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.") from error


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
