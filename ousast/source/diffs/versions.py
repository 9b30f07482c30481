"""Reduces one version of a source file to a form in which only changes to its code show."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from ousast.source.batches import parse_files
from ousast.source.c.masking import mask
from ousast.source.c.parsing import parse_file
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.files import language_of, why_not_parsed
from ousast.source.polyglot.model import MODULE_CODE

VALUE_KINDS = ("macro", "constant", "global")

Span = tuple[str, int, int]
"""A name with its first and last line."""
Text = tuple[str, bytes]
"""A name with its code."""


class Outline(NamedTuple):
    functions: list[Span]
    values: list[Span]
    """The macros, constants and variables that are defined outside functions."""
    cut_short: bool = False


class FileVersion(NamedTuple):
    lines: list[bytes]
    functions: list[Text]
    values: list[Text]

    @classmethod
    def of(cls, file: str, content: bytes, outline: Outline) -> "FileVersion":
        """Return the version without its lines of comment. In C and C++, all comments and indentation are dropped."""
        if language := language_of(file):
            mark = b"#" if language in ("python", "ruby") else b"//"
            lines = [b"" if line.lstrip().startswith(mark) else line.rstrip() for line in content.split(b"\n")]
        else:
            lines = [line.strip() for line in mask(content).uncommented.split(b"\n")]
        return cls(lines, _own_texts(lines, outline.functions), _own_texts(lines, outline.values))

    def lines_changed_from(self, old: "FileVersion") -> set[int]:
        """Return the numbers of the lines that are new or changed, and of those that follow a deleted one."""
        numbers = [number for number, line in enumerate(self.lines, 1) if line]
        matcher = SequenceMatcher(None, list(filter(None, old.lines)), list(filter(None, self.lines)))
        edits = ((first, end) for tag, _, _, first, end in matcher.get_opcodes() if tag != "equal")
        return {number for first, end in edits for number in numbers[first : max(end, first + 1)] or [len(self.lines)]}


def parsed_versions(contents: Mapping[str, bytes]) -> Iterator[tuple[str, FileVersion]]:
    """Yield each file with its parsed version. Workers parse them, since some text stalls a parser."""
    for batch in parse_files(_outline, contents.items(), lambda: None, may_stall=True):
        yield from ((file, FileVersion.of(file, contents[file], outline)) for file, outline in batch.items())


def _outline(file: str, content: bytes) -> Outline:
    if not language_of(file):
        symbols = parse_file(file, content).symbols
        return Outline(
            [(one.name, one.first_line, one.last_line) for one in symbols if one.kind == "function"],
            [(one.name, one.first_line, one.last_line) for one in symbols if one.kind in VALUE_KINDS],
        )
    if why_not_parsed(file, content):
        return Outline([], [])
    module = extract(file, content)
    return Outline(
        [(one.name, one.first_line, one.last_line) for one in module.routines],
        [(one.name, one.first_line, one.last_line) for one in module.declarations if one.kind in VALUE_KINDS],
    )


def _own_texts(lines: Sequence[bytes], spans: Sequence[Span]) -> list[Text]:
    """Return the lines of each span, without blank ones and without the insides of the spans within it."""
    texts = []
    for name, first, last in spans:
        is_module = name == MODULE_CODE
        own = set(range(1, len(lines) + 1) if is_module else range(first, last + 1))
        for other, start, end in spans if is_module or last > first else ():
            if other != MODULE_CODE and (is_module or first < start <= end <= last):
                own.difference_update(range(start + (not is_module), end + is_module))
        texts.append((name, b"\n".join(filter(None, (lines[number - 1] for number in sorted(own))))))
    return texts
