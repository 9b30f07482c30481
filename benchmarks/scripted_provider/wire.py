"""The encodings that replies travel in."""

import json
from collections.abc import Iterable
from typing import Any

from benchmarks.scripted_provider.steps import Raw

Json = dict[str, Any]

CHARACTERS_PER_CHUNK = 24


def whole(document: Json) -> Raw:
    return Raw(json.dumps(document).encode())


def data_events(events: Iterable[Json], closing: str = "") -> Raw:
    return Raw(("".join(f"data: {json.dumps(event)}\n\n" for event in events) + closing).encode())


def named_events(events: Iterable[Json]) -> Raw:
    return Raw("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode())


def json_lines(lines: Iterable[Json]) -> Raw:
    body = "".join(f"{json.dumps(line)}\n" for line in lines)
    return Raw(body.encode(), headers={"content-type": "application/x-ndjson"})


def broken_off(reply: Raw) -> Raw:
    """Promises the whole body and delivers a third of it."""
    promise = {"content-length": str(len(reply.body))}
    return Raw(reply.body[: len(reply.body) // 3], reply.status, {**reply.headers, **promise})


def pieces(text: object) -> list[object]:
    """Text as it is streamed. Garbage in its place goes out in one piece."""
    if not isinstance(text, str):
        return [] if text is None else [text]
    return [text[start : start + CHARACTERS_PER_CHUNK] for start in range(0, len(text), CHARACTERS_PER_CHUNK)]


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
