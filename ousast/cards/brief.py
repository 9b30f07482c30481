"""Builds the text of a card. Parts are added in the order of their importance, for as long as they fit."""

import re
from collections.abc import Iterable

from ousast.cards.codebase import Codebase
from ousast.source.caps import clip, estimate_tokens
from ousast.source.facts import Function
from ousast.text import harmless

CALL_OR_MACRO = re.compile(r"\b\w+(?=\s*\()|\b(?!NULL|TRUE|FALSE)[A-Z][A-Z\d_]{2,}\b")
WHOLE_FUNCTION_LINES = 70
LONE_FUNCTION_LINES = 80
LINE_WIDTH = 160

_TOKENS = 2300
"""The most tokens that a card's text may have, by an estimate that errs on the high side."""
_LONGEST_DEFINITION = 1200
_MACRO = re.compile(r"\A.*\n\d+ \s*#\s*define\s+\w+\b(?:\(.*?\))?[ \t]+(?!__)\S")
_SHOWN_MACROS = 8
_SHOWN_CALLEES = 4
_SHOWN_TYPES = 2
_SHOWN_INPUT_BYTES = 120


def quoted_input(data: bytes) -> str:
    return f"{data[:_SHOWN_INPUT_BYTES]!r}{'...' if data[_SHOWN_INPUT_BYTES:] else ''} ({len(data)} bytes)"


class Brief:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._parts: list[str] = []
        self._room = _TOKENS
        self._shown: list[tuple[str, range]] = []
        self._defined: set[str] = set()

    def __str__(self) -> str:
        return "\n".join(self._parts)

    def say(self, text: str) -> bool:
        """Add the text if all of it fits, and return whether it did."""
        if (cost := estimate_tokens(text) + 1) > self._room:
            return False
        self._room -= cost
        self._parts.append(text)
        return True

    def paragraph(self, text: str) -> bool:
        return self.say(f"\n{text}")

    def listing(self, heading: str, lines: Iterable[str], tokens: int) -> None:
        """Add the heading, and as many of the first lines as fit in this number of tokens."""
        kept, room = [], min(tokens, self._room) - estimate_tokens(heading)
        for line in lines:
            if (room := room - estimate_tokens(line) - 1) < 1:
                break
            kept.append(line)
        if kept:
            self.say("\n".join([heading, *kept]))

    def code(
        self, function: Function, line: int | None = None, most: int = WHOLE_FUNCTION_LINES, heading: str = ""
    ) -> None:
        """Add the function's source.

        If it is too long, add a part around `line`, about two thirds of it before that line.
        """
        line = line or function.first_line
        if any(file == function.file and line in lines for file, lines in self._shown):
            return
        while most:
            first = max(function.first_line, min(line - most * 2 // 3, function.last_line - most))
            last = min(function.last_line, first + most)
            text = self._codebase.excerpt(function.file, first, last)
            if self.paragraph(f"{heading}\n{text}".lstrip()):
                self._shown.append((function.file, range(first, last + 1)))
                self._defined.add(function.name)
                return
            # A scrap of a long function is worse than none of it.
            most = most * 2 // 3 if most > WHOLE_FUNCTION_LINES // 5 else 0

    def lone_function(self, function: Function) -> None:
        """Add the start of the function, for a card that shows no other code. The limit is in lines, not in tokens."""
        lines = enumerate(self._codebase.body(function)[:LONE_FUNCTION_LINES], function.first_line)
        self._parts.append(f"\n{harmless(function.file)}:{function.first_line}-{function.last_line}")
        self._parts += (f"{number} {clip(line.expandtabs(2), LINE_WIDTH)}" for number, line in lines)

    def macros(self, function: Function) -> None:
        """Add the definitions of macros that the shown part of the function uses.

        Macros without a value are left out.
        """
        shown = [lines for file, lines in self._shown if file == function.file]
        text = " ".join(line for at, line in self._codebase.statements(function) if any(at in part for part in shown))
        names = dict.fromkeys(CALL_OR_MACRO.findall(text))
        self.definitions(
            [name for name in names if _MACRO.search(self._codebase.definition_text(name))][:_SHOWN_MACROS]
        )

    def callees(self, functions: Iterable[Function]) -> None:
        """Add the source of the riskiest short `functions`. A function that only calls others has its bugs in them."""
        short = [one for one in functions if one.last_line - one.first_line <= WHOLE_FUNCTION_LINES / 2]
        for callee in sorted(short, key=lambda one: -self._codebase.risk(one))[:_SHOWN_CALLEES]:
            self.code(callee)

    def types(self, function: Function) -> None:
        """Add the definitions of the parameters' types. They give the sizes of the arrays that the function fills."""
        head = self._codebase.code(function).partition("{")[0]
        names = dict.fromkeys(re.findall(r"(\w+)\s*(?:const\s*)?[*&]", head))
        self.definitions([name for name in names if "{" in self._codebase.definition_text(name)][:_SHOWN_TYPES])

    def definitions(self, names: Iterable[str]) -> None:
        """Add the definitions of these names, if they are short."""
        for name in names:
            if (
                name not in self._defined
                and 0 < len(text := self._codebase.definition_text(name)) < _LONGEST_DEFINITION
            ):
                self._defined.add(name)
                self.paragraph(text)
