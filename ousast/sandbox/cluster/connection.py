"""The way to a scheduler. Dask's peers run each other's pickles, so off this machine each must prove who it is."""

import ipaddress
import logging
from urllib.parse import urlsplit

from ousast.errors import CannotRun, UsageError, missing_extra

try:
    import dask.config
    from distributed import Client, Security
except ImportError as error:
    raise missing_extra("--cluster needs Dask", "distributed") from error

PATIENCE_SECONDS = 10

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
    # Dask prints a traceback for each connection that it loses. We say what that meant instead.
    logging.getLogger("distributed").handlers = [logging.NullHandler()]
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})  # A binary is as large as it is.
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
