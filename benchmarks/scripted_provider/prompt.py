"""A prompt as it is billed and cached: a row of blocks, each counted as compact JSON."""

import hashlib
import json
from collections.abc import Callable, Set
from typing import NamedTuple

from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.wire import utf8

Count = Callable[[str], int]

FRAMING_TOKENS = 3
LOOKBACK_BLOCKS = 20


class Prefix(NamedTuple):
    digest: str
    tokens: int


class Prompt:
    """Every prefix of whole blocks is cached, at no charge."""

    def __init__(self, model: str, count: Count) -> None:
        self._count = count
        self._prefixes = [Prefix(model, 0)]

    @property
    def whole(self) -> Prefix:
        return self._prefixes[-1]

    def add(self, *blocks: object) -> None:
        for block in blocks:
            text = json.dumps(block, ensure_ascii=False, separators=(",", ":"))
            tokens = self.whole.tokens + self._count(text) + FRAMING_TOKENS
            self._prefixes.append(Prefix(digest(self.whole.digest + text), tokens))

    def usage(self, cache: Set[Prefix]) -> Usage:
        return Usage(self.whole.tokens, _longest(cache & set(self._prefixes)))

    def entries(self) -> set[Prefix]:
        """What this prompt leaves in the cache."""
        return set(self._prefixes)


class MarkedPrompt(Prompt):
    """Only a prefix that ends at a mark is cached, and writing it is billed."""

    def __init__(self, model: str, count: Count) -> None:
        super().__init__(model, count)
        self.marks: set[int] = set()

    def mark(self) -> None:
        """Mark the block that was added last."""
        self.marks.add(len(self._prefixes) - 1)

    def usage(self, cache: Set[Prefix]) -> Usage:
        in_reach = {prefix for mark in self.marks for prefix in self._prefixes[: mark + 1][-LOOKBACK_BLOCKS:]}
        cached = _longest(cache & in_reach)
        return Usage(self.whole.tokens, cached, _longest(self.entries()) - cached)

    def entries(self) -> set[Prefix]:
        return {self._prefixes[mark] for mark in self.marks}


def digest(text: str) -> str:
    return hashlib.sha256(utf8(text)).hexdigest()


def _longest(prefixes: Set[Prefix]) -> int:
    return max((prefix.tokens for prefix in prefixes), default=0)
