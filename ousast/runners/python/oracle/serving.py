"""Lets a testcase send one request to a Flask or FastAPI application, blueprint or router, without a socket."""

from __future__ import annotations

from importlib import import_module
from typing import Any
from urllib.parse import unquote

_PARTS = ("Blueprint", "APIRouter")
_homes: dict[int, tuple[Any, Any]] = {}
"""Caches the web application built around each Flask blueprint or FastAPI router, since building one is slow.

The key is the `id()` of the blueprint or router, since a router is not hashable.
"""


def is_servable(value: object) -> bool:
    return any(base.__name__ in ("Flask", "FastAPI", *_PARTS) for base in type(value).__mro__)


def request(app: Any, method: str, url: str, body: str = "", content_type: str = "application/json") -> None:
    if type(app).__name__ in _PARTS and id(app) not in _homes:
        _homes[id(app)] = app, _mounted(app)
    _, whole = _homes.get(id(app), (None, app))
    if hasattr(whole, "test_client"):
        whole.test_client().open(url, method=method, data=body, content_type=content_type).get_data()
    else:
        import asyncio

        asyncio.run(_over_asgi(whole, method, url, body.encode(), content_type))


def _mounted(part: Any) -> Any:
    if type(part).__name__ == "Blueprint":
        app = import_module("flask").Flask(part.import_name)
        app.register_blueprint(part)
    else:
        app = import_module("fastapi").FastAPI()
        app.include_router(part)
    return app


async def _over_asgi(app: Any, method: str, url: str, body: bytes, content_type: str) -> None:
    path, _, query = url.partition("?")
    headers = [(b"host", b"localhost"), (b"content-type", content_type.encode())]
    scope = {"type": "http", "method": method, "path": unquote(path), "query_string": query.encode()}
    messages = [{"type": "http.request", "body": body}]

    async def receive() -> object:
        return messages.pop() if messages else {"type": "http.disconnect"}

    async def send(_: object) -> None:
        """Discard the HTTP response. Only the calls that the application made while handling the request matter."""

    await app({**scope, "headers": headers}, receive, send)
