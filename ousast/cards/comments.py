"""The comments above and inside a function."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

from ousast.cards.codebase import Codebase
from ousast.source.facts import Function

_MOST_LINES_ABOVE = 30
_MARKS = re.compile(r"/\*+|\*+/|(?<!:)//+|^\s*\*+")
_SENTENCE_END = re.compile(r"(?<=[a-z)][.!?])\s+(?=[A-Z@\\])")


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(" ".join(text.split()))


def comments(codebase: Codebase, function: Function) -> Iterator[tuple[int, str]]:
    """Each sentence, with the line at which its comment ends, or the function begins."""
    whole, bare = codebase.lines(function.file), codebase.bare_lines(function.file)
    if len(whole) < function.last_line:
        return
    upward = range(function.first_line - 2, max(function.first_line - 2 - _MOST_LINES_ABOVE, -1), -1)
    above = sum(1 for _ in takewhile(lambda row: whole[row].strip() and not bare[row].strip(), upward))
    rows = range(function.first_line - 1 - above, function.last_line)
    for is_comment, group in groupby(rows, lambda row: whole[row] != bare[row]):
        if is_comment:
            run = list(group)
            text = " ".join(_MARKS.sub(" ", whole[row].removeprefix(bare[row].rstrip())) for row in run)
            yield from ((max(run[-1] + 1, function.first_line), sentence) for sentence in sentences(text))
