"""Connects to a Dask scheduler, and calls functions on its workers.

The members of a Dask cluster run any code that they send each other. So a cluster that spans machines must use TLS,
with a certificate for each member.
"""

import ipaddress
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urlsplit

from ousast.errors import CannotRun, UsageError, missing_extra
from ousast.sandbox.cluster.interpreters import Interpreter

try:
    import dask.config
    from distributed import Client, Security
except ImportError as error:
    raise missing_extra("--cluster needs Dask", "distributed") from error

R = TypeVar("R")

PATIENCE_SECONDS = 10
TICK_SECONDS = 0.1

_TRANSFER_SECONDS = 180
"""A call to a worker may overrun by this many seconds.

That is enough to send a large binary, or to wait for a job that a killed audit left running.
"""
_TLS_SETTINGS = "Set ca-file, client.cert and client.key under distributed.comm.tls in ~/.config/dask/tls.yaml."


def is_safe(address: str) -> bool:
    parts = urlsplit(address)
    return parts.scheme == "tls" or _is_loopback(parts.hostname or "")


def checked_address(text: str) -> str:
    address = text.strip() if "://" in text else f"tcp://{text.strip()}"
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
    except ValueError:
        is_whole = False
    if not is_whole:
        raise UsageError(f"`{text}` is not a scheduler's address. Write tls://HOST:PORT, or tcp://127.0.0.1:PORT.")
    if not is_safe(address):
        raise UsageError(f"A cluster beyond this machine needs mutual TLS. Give its address as tls://{parts.netloc}.")
    return f"{parts.scheme}://{parts.netloc}"


def connect(address: str) -> Client:
    # Dask prints a traceback for each connection that it loses. The pool reports the loss in a sentence instead.
    logging.getLogger("distributed").handlers = [logging.NullHandler()]
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})  # Files travel in the graph.
    security = _security(encrypted=address.startswith("tls:"))
    try:
        client = Client(
            address, timeout=PATIENCE_SECONDS, security=security, set_as_default=False, direct_to_workers=False
        )
    except (OSError, RuntimeError) as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2]  # Dask puts its connector's repr first.
        raise CannotRun(f"The scheduler at {address} cannot be reached: {cause}") from error
    if not is_safe(listening := client.scheduler_info(n_workers=0)["address"]):
        client.close()
        raise CannotRun(f"The scheduler also listens at {listening}, without TLS. Start it with --host 127.0.0.1.")
    return client


def _security(*, encrypted: bool) -> Security:
    security = Security(require_encryption=encrypted)
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UsageError(f"The certificates cannot be loaded: {error.strerror}. {_TLS_SETTINGS}") from error
    if encrypted and not context:
        raise UsageError(f"A tls:// address needs certificates. {_TLS_SETTINGS}")
    return security


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class WorkerFailed(Exception):
    """A worker did not do what it was asked to do. This says nothing about the job itself."""


@dataclass(eq=False)
class RemoteWorker:
    """One Dask worker, as seen from the machine that runs the audit."""

    client: Client
    address: str
    threads: int
    busy: int = 0
    is_usable: bool = False
    is_gone: bool = False
    next_check: float = 0
    excused_until: dict[str, float] = field(default_factory=dict)
    """For each runner whose jobs this worker cannot run, the time at which it is tried again."""
    interpreters: dict[Interpreter, str] = field(default_factory=dict)
    """For each interpreter that jobs use on this machine, the path of the matching program on the worker."""
    sending: threading.Lock = field(default_factory=threading.Lock)
    """A job holds this lock while it sends files, so that jobs which start together do not send the same files."""

    def ask(self, call: Callable[[], R], tick: Callable[[], None], seconds: float = 0) -> R:
        """Run `call` on the worker and return its result. It may take `seconds`, and `tick` is called meanwhile.

        `call` must have its arguments bound already. Dask would search every list and dict among them for tasks.
        """
        deadline, done = time.monotonic() + seconds + _TRANSFER_SECONDS, threading.Event()
        try:
            future = self.client.submit(call, workers=[self.address], pure=False)
        except Exception as error:  # A client without its scheduler raises several kinds.
            raise WorkerFailed("the scheduler was lost") from error
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(TICK_SECONDS):
                tick()
                if self.is_gone or time.monotonic() > deadline:
                    raise WorkerFailed("it was lost" if self.is_gone else "it did not answer")
            try:
                answer: R = future.result(PATIENCE_SECONDS + seconds)
            except Exception as error:  # Dask raises here whatever the call raised on the worker.
                raise WorkerFailed("the scheduler was lost" if future.cancelled() else _cause(error)) from error
        finally:
            future.release()
        return answer

    def interrupt(self, call: Callable[[], R]) -> R:
        """Run a short call on the worker at once, even if all its threads are busy."""
        try:
            answers: dict[str, R] = self.client.run(call, workers=[self.address], callback_timeout=PATIENCE_SECONDS)
            return answers[self.address]
        except Exception as error:  # Dask raises here whatever the call raised on the worker.
            raise WorkerFailed(_cause(error)) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
