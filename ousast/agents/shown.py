"""Tracks which source lines a model has seen in one conversation, so that no line is sent and paid for twice."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

ALREADY_SHOWN = "Already shown above."

_HEADER = re.compile(r"(?!\d+ )(.+):(\d+)-(\d+)(?: .*)?")
_NUMBERED = re.compile(r"(\d+) ")
_WORTH_LEAVING_OUT = 3
"""Lines that were shown before are replaced by a "shown above" note only if at least this many are in a row."""


class Shown:
    """Remembers the source lines that a model has seen.

    It finds them in the numbered listings of `read` and of cards.
    """

    def __init__(self) -> None:
        self._lines = defaultdict[str, dict[str, int]](dict)
        """For each file, this maps the text of each line that was sent to its line number."""
        self._texts: set[str] = set()

    def take(self, text: str) -> str:
        """Remember the text's source lines, and return the text without the lines that were shown before."""
        if text in self._texts and text.count("\n") >= _WORTH_LEAVING_OUT:
            return ALREADY_SHOWN
        self._texts.add(text)
        marked = list(self._marked(text))
        if all(number is None or known for _, number, known in marked) and any(known for *_, known in marked):
            return "\n".join([ALREADY_SHOWN, *(line for line, *_ in marked if line.startswith("[cut"))])
        kept: list[str] = []
        for known, group in groupby(marked, lambda entry: entry[2]):
            run = list(group)
            if known and len(run) >= _WORTH_LEAVING_OUT:
                kept.append(f"[{run[0][1]}-{run[-1][1]} shown above]")
            else:
                kept += (line for line, *_ in run)
        return "\n".join(kept)

    def ranges(self) -> Iterator[str]:
        """Yield the shown ranges as FILE:FIRST-LAST. A small gap does not end a range, as empty lines are not sent."""
        for file, lines in self._lines.items():
            spans: list[list[int]] = []
            for number in sorted(lines.values()):
                if spans and number - spans[-1][1] <= _WORTH_LEAVING_OUT:
                    spans[-1][1] = number
                else:
                    spans.append([number, number])
            yield from (f"{file}:{first}-{last}" for first, last in spans)

    def _marked(self, text: str) -> Iterator[tuple[str, int | None, bool]]:
        """Yield each line of the text, its number if it is source, and whether it was shown before."""
        file = None
        for line in text.split("\n"):
            if file and (numbered := _NUMBERED.match(line)):
                yield line, int(numbered[1]), line in self._lines[file]
                self._lines[file][line] = int(numbered[1])
            else:
                header = _HEADER.fullmatch(line)
                file = header and header[1]
                yield line, None, False
