"""Counts the tokens of a text with one fixed tokenizer. The meter converts this "base count" to each model's count."""

import hashlib
import re
import string
from collections.abc import Callable, Iterator, Sized
from operator import add
from threading import Lock
from typing import NamedTuple

FRAMING = 4
"""The tokens that a chat template puts around one message."""

# tiktoken's pattern overflows its stack on about a million blanks in a row, and its panic is not an Exception.
_LONGEST_RUN = 65_536
_BLANK_RUN = re.compile(rf"\s{{{_LONGEST_RUN // 2}}}")

_OTHER_SCRIPTS = re.compile("[^\x00-\u036f\u1e00-\u206f]+")
_JSON_START = re.compile(rb'\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*["\d\]])')
_SHAPES = bytes.maketrans(f"{string.ascii_letters}{string.digits}\t".encode(), b"a" * 52 + b"0" * 10 + b" ")
_TOKENS_PER_WORD = 1.3


class Count(NamedTuple):
    """A count holds a text's tokens by ousast's own tokenizer, split by kind of text."""

    prose: int = 0
    code: int = 0
    json: int = 0
    cjk: int = 0
    """The tokens of Chinese, Japanese, Korean, other non-Latin scripts and emoji. Tokenizers differ widely on these."""
    messages: int = 0
    incomplete: bool = False
    """Whether something that is not text was left out, such as an image."""
    digits: int = 0
    """The number of digits that share a token with the digit before. Many other tokenizers give each digit a token."""
    padding: int = 0
    """The number of spaces and tabs that come two or more in a row. Some tokenizers give each of them a token."""

    @property
    def text(self) -> int:
        return self.prose + self.code + self.json + self.cjk

    @property
    def total(self) -> int:
        return self.text + FRAMING * self.messages

    def plus(self, other: "Count") -> "Count":
        return Count._make(map(add, self, other))._replace(incomplete=self.incomplete or other.incomplete)


class Counter:
    """A counter counts a text's tokens with the tokenizer `encode`, and caches recent results. Threads may share it."""

    def __init__(self, encode: Callable[[str], Sized], capacity: int = 4096) -> None:
        self._encode = encode
        self._capacity = capacity
        self._counts: dict[bytes, Count] = {}
        self._lock = Lock()

    def text(self, text: str) -> int:
        return self.message(text).text

    def message(self, text: str) -> Count:
        data = text.encode(errors="surrogatepass")
        key = hashlib.blake2b(data, digest_size=16).digest()
        count = self._counts.get(key) or self._split(text, data)
        with self._lock:
            self._counts.pop(key, None)
            self._counts[key] = count
            if len(self._counts) > self._capacity:
                del self._counts[next(iter(self._counts))]
        return count

    def _split(self, text: str, data: bytes) -> Count:
        """Count a text's tokens exactly, and estimate how many of them are prose, code, JSON and non-Latin script.

        For speed, the estimate uses operations on bytes and no loop in Python.
        """
        total = self._tokens(text)
        cjk = 0 if text.isascii() else min(total, self._tokens("".join(_OTHER_SCRIPTS.findall(text))))
        shape = data.translate(_SHAPES)
        digits = 2 * shape.count(b"000") + shape.replace(b"000", b"").count(b"00")
        count = Count(cjk=cjk, messages=1, digits=digits, padding=2 * shape.count(b"  "))
        if _JSON_START.match(data[:256]) and data.rstrip().endswith((b"}", b"]")):
            return count._replace(json=total - cjk)
        prose = min(total - cjk, round(_TOKENS_PER_WORD * shape.count(b"a a")))
        return count._replace(prose=prose, code=total - cjk - prose)

    def _tokens(self, text: str) -> int:
        return sum(len(self._encode(part)) for part in _safe_parts(text))


def _safe_parts(text: str) -> Iterator[str]:
    """Split a text inside huge runs of whitespace, which crash the tokenizer.

    Other text stays whole, and counts exactly.
    """
    start = 0
    for cut in range(_LONGEST_RUN, len(text), _LONGEST_RUN):
        if _BLANK_RUN.match(text, cut):
            yield text[start:cut]
            start = cut
    yield text[start:]
