"""Limits how much source code one answer to an agent may show, and escapes its control characters."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ousast.text import harmless


class Caps(NamedTuple):
    lines: int
    bytes: int
    width: int
    tokens: int


READ = Caps(lines=400, bytes=16_000, width=240, tokens=4_000)
SEARCH = Caps(lines=100, bytes=6_000, width=160, tokens=1_500)
LARGEST_FILE = 32 << 20

# This pattern cuts roughly where a byte-pair tokenizer does. It counts syllables, so words cost few tokens and random
# letters cost many.
_PIECE = (
    rb"[ _]?(?:[A-Z]?[b-df-hj-np-tv-z]{0,2}[aeiou]{1,2}[cdlmnprstx]{0,2}|[A-Z][AEIOU][A-Z]|[A-Z]{1,2}"
    rb"|[a-z]{1,2})|\d{1,3}| ?(?:->|[=!<>]=|&&|\|\||/\*|\*/|//|\)[;,)]|[!-/:-@\[-`{-~])\n?"
    rb"| {1,16}(?= )|\t{1,4}|[\0-\xff]"
)
_ENCODED_DATA = rb"[A-Za-z0-9]{32}"
_EXTRA_FOR_ENCODED_DATA = 6
_MOST_TOKENS_PER_BYTE = 1 + _EXTRA_FOR_ENCODED_DATA / 32


def estimate_tokens(text: str) -> int:
    """Estimate the number of model tokens in a text, erring high. This avoids loading a tokenizer, which is slow."""
    data = text.encode()
    return len(re.findall(_PIECE, data)) + _EXTRA_FOR_ENCODED_DATA * len(re.findall(_ENCODED_DATA, data))


def clip(text: str, width: int) -> str:
    """Return the text as one line of at most `width` characters, with control characters escaped."""
    shown = harmless(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def show(line: bytes, width: int) -> str:
    """Decode a line of a file, and clip it to `width` characters."""
    return clip(line[: 4 * width + 4].decode(errors="backslashreplace").removeprefix("\ufeff"), width)


class Page:
    """An answer that takes lines until it reaches a size limit. It keeps room for a footer on how to get the rest."""

    def __init__(self, caps: Caps, longest_footer: str) -> None:
        self.lines: list[str] = []
        self._caps = caps
        self._bytes = len(longest_footer.encode())
        self._tokens = 0
        self._uncounted = [longest_footer]

    def add(self, *lines: str) -> bool:
        """Add all of the lines and return True, or add none and return False if they do not fit."""
        text = "".join(f"{line}\n" for line in lines)
        size = self._bytes + len(text.encode())
        if len(self.lines) + len(lines) >= self._caps.lines or size > self._caps.bytes:
            return False
        # Most answers are too short to reach the cap on tokens, and are spared the counting.
        if size * _MOST_TOKENS_PER_BYTE <= self._caps.tokens:
            self._uncounted.append(text)
        else:
            tokens = self._tokens + sum(map(estimate_tokens, [*self._uncounted, text]))
            if tokens > self._caps.tokens:
                return False
            self._tokens, self._uncounted = tokens, []
        self.lines += lines
        self._bytes = size
        return True

    def text(self, footer: str = "") -> str:
        return "\n".join([*self.lines, footer]).rstrip("\n")

    def filled(self, entries: Iterable[Sequence[str]], cut: str) -> str:
        """Add as many entries as fit, and return the page's text.

        If any were left out, it ends with the footer `cut`.
        """
        return self.text("" if all(self.add(*lines) for lines in entries) else cut)
