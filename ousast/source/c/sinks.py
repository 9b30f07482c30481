"""Finds where a C or C++ function copies, indexes, allocates and frees, and where it does so with unchecked input.

The text is read from top to bottom, with no knowledge of types or branches. So the result only decides what is examined
first, and is no proof of a bug.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ousast.source.facts import Operation

_LONGEST_STATEMENT = 2_000
_LONGEST_ARGUMENTS = 240
_LOOK_BACK = 80

_ALLOCATORS = (b"alloc", b"Alloc", b"ALLOC", b"alloca")
_RELEASERS = (b"free", b"Free", b"FREE", b"dealloc", b"Dealloc")
# The arguments that decide how much each function copies.
_COPIES = {
    **dict.fromkeys(b"memcpy memmove memset bcopy strncpy strncat read pread recv".split(), slice(2, 3)),
    **dict.fromkeys(b"wmemcpy wmemmove wcsncpy strlcpy strlcat".split(), slice(2, 3)),
    **dict.fromkeys(b"strcpy stpcpy strcat wcscpy wcscat snprintf vsnprintf fgets".split(), slice(1, 2)),
    b"fread": slice(1, 3),
    b"sprintf": slice(1, None),
    b"vsprintf": slice(1, None),
}
# Every branch starts with a fixed byte, which lets the search skip ahead. A callee is matched by its name's end.
_SINK = re.compile(
    rb"\[(?!\s*+(?:\d\w*+\s*+)?\])|\+\+\s*+=(?!=)|d(?<!\wd)elete\b|"
    + b"|".join(rb"%b\s*+\(" % ending for ending in (*_ALLOCATORS, *_RELEASERS, *_COPIES))
)
_LAST_WORD = re.compile(rb"\b(\w++)\s*+\($")
_STATEMENT = re.compile(rb"[^;{}]++")
_VALUE = re.compile(rb"\b[A-Za-z_]\w*+(?>(?:(?:->|\.)\w++)*)(?!\s*+\()")
_ROOT = re.compile(rb"\w+")
_PARAMETER = re.compile(rb"\b(\w++)\s*+(?:\[[^][]*+\]\s*+)?[,)=]")
_SIZEOF = re.compile(rb"\bsizeof\s*+(?:\([^()]*+\)|[*\w]++)")
_CLAUSE_END = re.compile(rb"&&|\|\||[,?]")
_COMPARISON = re.compile(rb"<(?<!<<)(?!<)|>(?<![->]>)(?!>)|=(?<=[=!]=)(?!\s*+(?:NULL|nullptr)\b)|switch\b")
_BOUNDED = re.compile(rb"%|[\w)\]]\s*+&(?!&)|(?i:min|clamp)\s*+\(")
_ASSIGNMENT = re.compile(rb"\b(\w++(?>(?:(?:->|\.)\w++)*))\s*+(\+|\*|\||<<)?=(?!=)")
_READER = re.compile(
    rb"\b(?i:\w*read(?!y)\w*|recv\w*|f?get[cs]|getchar|getenv|\w*scanf|ntoh[sl]|ato[il]+|strtou?l+"
    rb"|\w*get_?(?:u|u?int|[lb]e)?(?:8|16|32|64)\w*)\s*+\("
)
_FILLED = re.compile(rb"[(,]\s*+&\s*+([\w.>-]++)|\b(?:fread|fgets|(?:read|recv)\s*+\([^,]*+,)[\s(]*+(\w++)")
_STORE = re.compile(rb"\s*+[-+|^]?=(?!=)")
_DECLARATION = re.compile(rb"\s*+(?!return\b|else\b|do\b)\w[\w\s*]*?[\s*]\w++\s*+$")
_NEW = re.compile(rb"\bnew\s[\w\s:*<>]*+$")
_PUNCTUATION = re.compile(rb"[][(),]")


class Found(NamedTuple):
    offset: int
    operation: Operation
    unchecked: str


def find_sinks(parameters: bytes, body: bytes) -> Iterator[Found]:
    """Yield the memory operations of a function, with their offsets in `body`.

    `parameters` and `body` must have their comments and the insides of their literals blanked.
    """
    ahead = [found.start() for found in _SINK.finditer(body)][::-1]
    inputs = _Inputs(set(_PARAMETER.findall(parameters)))
    for statement in _STATEMENT.finditer(body):
        if not ahead:
            return
        has_sinks = ahead[-1] < statement.end()
        while ahead and ahead[-1] < statement.end():
            ahead.pop()
        text, done = statement[0][:_LONGEST_STATEMENT], 0
        for found in _SINK.finditer(text) if has_sinks else ():
            if sink := _classify(text, found):
                inputs.note_comparisons(text[done : found.start()])
                done = found.start()
                yield Found(statement.start() + done, sink[0], inputs.unchecked_in(sink[1]).decode())
        inputs.note_assignments(text)
        inputs.note_comparisons(text)


def _classify(text: bytes, found: re.Match[bytes]) -> tuple[Operation, bytes] | None:
    """Return the kind of memory operation that was found, and the expression for its size or position, or None."""
    if found[0].startswith(b"++"):
        return "write", b""
    near = max(0, found.start() - _LOOK_BACK)
    word = _LAST_WORD.search(text, near, found.end())
    callee = word[1] if word else b""
    if found[0] == b"delete" or callee.endswith(_RELEASERS):
        return "release", b""
    arguments, end = _arguments(text, found.end())
    if callee in _COPIES:
        return "copy", b",".join(arguments[_COPIES[callee]])
    if callee.endswith(_ALLOCATORS):
        return "allocation", b",".join(arguments if callee.lower().endswith(b"calloc") else arguments[-1:])
    if callee:
        return None
    before = text[near : found.start()]
    if _NEW.search(before):
        return "allocation", arguments[0]
    if not near and _DECLARATION.match(before):
        return None if arguments[0].isupper() else ("allocation", arguments[0])
    return "write" if _STORE.match(text, end) else "index", arguments[0]


def _arguments(text: bytes, start: int) -> tuple[list[bytes], int]:
    """Return the arguments from `start` to the closing bracket, and the offset after that bracket."""
    arguments, depth, text = [], 0, text[: start + _LONGEST_ARGUMENTS]
    for mark in _PUNCTUATION.finditer(text, start):
        if mark[0] in b"([":
            depth += 1
        elif depth:
            depth -= 0 if mark[0] == b"," else 1
        else:
            arguments.append(text[start : mark.start()])
            start = mark.end()
            if mark[0] != b",":
                return arguments, start
    return [*arguments, text[start:]], len(text)


class _Inputs:
    """Tracks which variables hold a parameter or data that was read in, and which have since been checked."""

    def __init__(self, parameters: set[bytes]) -> None:
        self._tainted = parameters
        self._compared: set[bytes] = set()

    def unchecked_in(self, expression: bytes) -> bytes:
        if _BOUNDED.search(expression):
            return b""
        for value in _VALUE.findall(_SIZEOF.sub(b"", expression)):
            if value not in self._compared and not self._tainted.isdisjoint((value, *_ROOT.findall(value)[:1])):
                return bytes(value)
        return b""

    def note_comparisons(self, text: bytes) -> None:
        if _COMPARISON.search(text):
            for clause in filter(_COMPARISON.search, _CLAUSE_END.split(text)):
                self._compared.update(_VALUE.findall(clause))

    def note_assignments(self, text: bytes) -> None:
        reads = _READER.search(text) if b"(" in text else None
        if reads:
            for filled in _FILLED.finditer(text, reads.start()):
                self._taint(filled[1] or filled[2])
        if b"=" in text and (assignment := _ASSIGNMENT.search(text)):
            source = text[assignment.end() :]
            if (reads and not _BOUNDED.search(source)) or self.unchecked_in(source):
                self._taint(assignment[1])
            elif not assignment[2] and assignment[1] not in _VALUE.findall(source):
                self._tainted.discard(assignment[1])

    def _taint(self, value: bytes) -> None:
        self._tainted.add(value)
        self._compared.discard(value)
