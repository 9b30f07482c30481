"""Sends one HTTP request, and waits for the response unless another thread cancels the call."""

import math
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ousast.errors import Cancelled, UsageError
from ousast.models.billing import LONGEST_CALL

if TYPE_CHECKING:
    import ssl

    import httpx

POLL_SECONDS = 0.05
LOOPBACK = ("localhost", "127.0.0.1", "::1")

_CONNECT_SECONDS = 15
_SILENT_SECONDS = 600
"""How long a server may send nothing. A reasoning model, or a local model with a long prompt, can need minutes."""
_LARGEST_BODY = 64 << 20


class HttpRequest(NamedTuple):
    url: str
    body: bytes | None = None
    """The body to POST, or None to send a GET."""


class HttpResponse(NamedTuple):
    status: int | None = None
    """The HTTP status, or None if no response came."""
    headers: Mapping[str, str] = {}
    body: bytes = b""
    broken: str | None = None
    """The reason why the exchange ended early, if it did."""
    sent: bool = True

    @property
    def free(self) -> bool:
        """Return whether the request provably cost nothing."""
        return not self.sent or (self.status is not None and self.status >= 300)

    @property
    def retry_after(self) -> float | None:
        """Return the number of seconds that the provider asks us to wait, if it names a time."""
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                if 0 <= (delay := float(self.headers[header]) * unit) < math.inf:
                    return delay
        with suppress(KeyError, ValueError, OverflowError):
            return max(0.0, parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time())
        return None


def send(
    request: HttpRequest,
    headers: Mapping[str, str],
    cancelled: threading.Event,
    *,
    patience: timedelta = LONGEST_CALL,
    on_answer: Callable[[], None] = lambda: None,
) -> HttpResponse:
    """Send the request. Raise Cancelled as soon as `cancelled` is set, whatever the exchange is blocked on.

    `on_answer` is called when the first bytes of a successful reply arrive.
    """
    import httpx  # noqa: F401  It is slow to load, so load it only to send, and before the deadline is set.

    exchange = _Exchange(request, headers, on_answer)
    # The exchange gets its own thread, because nothing can interrupt a name lookup or a connect.
    threading.Thread(target=exchange.run, name="model-call", daemon=True).start()
    deadline = time.monotonic() + patience.total_seconds()
    try:
        while not wait([exchange.response], POLL_SECONDS).done:
            if cancelled.is_set():
                raise Cancelled("The model call was cancelled.")
            if time.monotonic() > deadline:
                return HttpResponse(broken="the reply never ended")
    finally:
        exchange.hang_up()
    return exchange.response.result()


class _Exchange:
    """An exchange is one request and its response, on a connection that another thread can cut.

    No connection is reused, because nobody knows whether a request was billed when a reused connection fails.
    """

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
        """Shut the socket. That wakes the thread that is reading it, and makes the provider stop generating."""
        self._hung_up = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _exchange(self) -> HttpResponse:
        import httpx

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
                    if len(body) > _LARGEST_BODY:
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


def _client(url: "httpx.URL") -> "httpx.Client":
    import httpx

    try:
        return httpx.Client(
            verify=_certificates(),
            timeout=httpx.Timeout(_SILENT_SECONDS, connect=_CONNECT_SECONDS),
            follow_redirects=False,
            # Source meant for a model on this machine must not leave it through a proxy.
            trust_env=url.host not in LOOPBACK,
        )
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise UsageError("No connection can be set up. Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.") from error


@cache
def _certificates() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()
