"""Sends a request, and waits for its answer unless another thread cancels it."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ousast.errors import Cancelled
from ousast.models.prices import LONGEST_CALL

POLL_SECONDS = 0.05
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class HttpRequest(NamedTuple):
    url: str
    body: bytes | None
    """None makes it a GET."""


class HttpResponse(NamedTuple):
    status: int | None = None
    """None if no answer came."""
    headers: Mapping[str, str] = {}
    body: bytes = b""
    broken: str | None = None
    """Why the exchange ended early, if it did."""
    sent: bool = True

    @property
    def free(self) -> bool:
        """Whether the request provably cost nothing."""
        return not self.sent or (self.status is not None and self.status >= 300)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the provider asks us to wait."""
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
    """Raises Cancelled as soon as `cancelled` is set, whatever the exchange is blocked on.

    `on_answer` is called when the first bytes of a successful reply arrive.
    """
    from ousast.models.exchange import Exchange  # httpx is slow to load, and most commands send nothing.

    exchange = Exchange(request, headers, on_answer)
    # A thread of its own, because nothing can interrupt a name lookup or a connect.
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
