"""The comments that belong to a function, and what they promise or warn of."""

import re
from bisect import bisect
from itertools import accumulate

from ousast.runners.native.drivers.api import ApiFunction

_COMMENT_OR_STRING = re.compile(r'(?s)/\*.*?\*/|//[^\n]*+(?>(?:\n[ \t]*+//[^\n]*+)*)|"(?>(?:\\.|[^"\\\n])*)"')
_BLANK_LINE = re.compile(r"[ \t]*+\n[ \t]*+\n")
_END_OF_DECLARATION = re.compile(r"[;{]")
_WARNINGS = (
    r"(?<!thread.)(?<!signal.)(?<!mt.)\bunsafe\b",
    r"(?<!not )\btrusted (\w+ )?(input|data|source|environment|content|caller|file)|\bmust be (trusted|well.formed)",
    r"\bonly\b[^.]{0,30}\btrusted",
    r"\b(not|never)\W+(be )?(use|call|pass|feed|give|safe|suit|intend|design|meant|harden|protect)"
    r"[^.]{0,50}\b(untrusted|malicious|hostile)",
    r"\b(no|without) (bounds?|range|input).(check|validat)|\bdoes not (validate|check) (its|the) input",
    r"\bassumes? [^.]{0,40}\b(well.formed|validated|is valid)|\bmust (already )?(have been|be) (validated|verified)",
)
_UNSAFE = re.compile("|".join(_WARNINGS), re.IGNORECASE)


class Commented:
    """A source file and where its comments are."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._comments = [match.span() for match in _COMMENT_OR_STRING.finditer(text) if match[0][0] == "/"]

    def code(self, first_line: int, last_line: int) -> str:
        text = self._text[self._offset(first_line) : self._offset(last_line + 1)]
        return _COMMENT_OR_STRING.sub(lambda match: match[0] if match[0][0] == '"' else "", text)

    def doc(self, line: int) -> str:
        """A declaration's own text, with the comment that follows it or else the one that it stands under."""
        text, comments, start = self._text, self._comments, self._offset(line)
        end = found.end() if (found := _END_OF_DECLARATION.search(text, start)) else start
        above, below = comments[: bisect(comments, (start,))][-1:], comments[bisect(comments, (end,)) :][:1]
        parts = [text[start:end]]
        for first, last in below if text[end - 1 : end] == ";" else ():
            gap = text[end:first]
            # A comment on the next line belongs here only if it touches no later declaration.
            if not gap.strip() and ("\n" not in gap or (gap.count("\n") == 1 and _BLANK_LINE.match(text, last))):
                parts.append(text[first:last])
                above = [] if "\n" in gap else above
        for first, last in above:
            between = text[last:start]
            trails_code = text[text.rfind("\n", 0, first) + 1 : first].strip()
            if not trails_code and not _BLANK_LINE.search(between.lstrip()) and "}" not in between:
                parts.append(text[first : last if ";" in between else start])
        return " ".join(re.sub(r"(?m)^[ \t]*(/?\*+|//+)", " ", "\n".join(parts)).split())

    def _offset(self, line: int) -> int:
        return self._starts[min(line, len(self._starts)) - 1]


def caveat(function: ApiFunction) -> str | None:
    """The words with which the tree warns against giving this function hostile input."""
    match = re.search(r"(?i)unsafe|unchecked|no_?check|(?<!un)trusted", function.short_name) or _UNSAFE.search(
        function.doc
    )
    return f"{function.name}: {match[0]}" if match else None
