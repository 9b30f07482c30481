"""Embeddings that count words, so that texts which share words lie close together."""

import re
import zlib

from benchmarks.scripted_provider.wire import Json, utf8

EMBEDDER = "scripted-embedder"
DIMENSIONS = 64


def embedding_list(texts: list[str], tokens: int) -> Json:
    """Last text first, since only `index` promises an order."""
    data = [{"object": "embedding", "index": index, "embedding": _vector(text)} for index, text in enumerate(texts)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": EMBEDDER, "data": data[::-1], "usage": usage}


def _vector(text: str) -> list[float]:
    vector = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text):
        vector[zlib.crc32(utf8(word)) % DIMENSIONS] += 1
    return vector
