"""Excerpts that are the same but for small edits: vendored copies, and the two sides of a fix."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

_RUN = 4
_SHARED = 0.7
"""Of the shorter excerpt's runs of tokens."""


class Lookalikes:
    def __init__(self, texts: Iterable[str]) -> None:
        self._sizes: dict[str, int] = {}
        self._holders: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for text in set(texts):
            runs = _runs(text)
            self._sizes[text] = len(runs)
            for run in runs:
                self._holders[run].append(text)

    def of(self, text: str) -> set[str]:
        runs = _runs(text)
        shared = Counter(chain.from_iterable(self._holders.get(run, ()) for run in runs))
        return {other for other, count in shared.items() if count >= _SHARED * min(len(runs), self._sizes[other])}


def _runs(text: str) -> set[tuple[str, ...]]:
    tokens = re.findall(r"\w+|\S", text)
    return {tuple(tokens[start : start + _RUN]) for start in range(max(1, len(tokens) - _RUN + 1))}
