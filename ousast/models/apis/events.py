"""The JSON documents in a body, which may be server-sent events, JSON lines or a single document."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

END = object()
"""The mark with which OpenAI's streams close."""


def is_event_stream(body: bytes) -> bool:
    return re.search(rb"^(data|event)?:", body, re.MULTILINE) is not None


def documents(body: bytes) -> Iterator[Any]:
    """None stands for one that is not JSON."""
    bare = []
    for line in body.splitlines():
        if line.startswith(b"data:"):
            if data := line.removeprefix(b"data:").strip():
                yield END if data == b"[DONE]" else parse(data)
        elif line.strip() and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            bare.append(line)
    # Bare lines can also follow events: that is how Gemini fails in the middle of a stream.
    if bare:
        whole = parse(b"\n".join(bare))
        yield from map(parse, bare) if whole is None else [whole]


def parse(data: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return orjson.loads(data)
    except ValueError:
        pass  # The slower parser also takes half a surrogate pair, whose other half may be in the next event.
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
