"""Code in the one form in which it is stored, compared and shown."""

import textwrap
from typing import NamedTuple

from ousast.source.caps import READ, clip

_MOST_LINES = 60


class Excerpt(NamedTuple):
    text: str
    line: int | None
    """The one in question, counted from 0."""

    @classmethod
    def of(cls, code: str, line: int | None) -> "Excerpt":
        """Line ends, trailing blanks and indentation make no difference. Long code is cut to the line's vicinity."""
        lines = [clip(text.rstrip(), READ.width) for text in code.split("\n")]
        first = max(0, min((line or 0) - _MOST_LINES // 2, len(lines) - _MOST_LINES))
        window = textwrap.dedent("\n".join(lines[first : first + _MOST_LINES]))
        first += len(window) - len(window.lstrip("\n"))
        return cls(window.strip("\n"), None if line is None else line - first)

    def shown(self) -> str:
        """Every line gets a margin, so that no code can pass for a heading of the prompt."""
        lines = enumerate(self.text.split("\n"))
        return "\n".join(f"{'>' if number == self.line else '|'} {text}".rstrip() for number, text in lines)
