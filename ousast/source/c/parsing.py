"""Parses one C or C++ file into its definitions, calls, memory operations, and constants for the fuzzer to try."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from ousast.source.c.grammar import HEAD, Dialect, captures, dialect_of
from ousast.source.c.masking import Definition, Masked, mask, string_value
from ousast.source.c.outline import outline
from ousast.source.c.sinks import find_sinks
from ousast.source.facts import Kind, Sink
from ousast.source.privacy.secrets import holds_private_key, holds_token, is_secret_setting
from ousast.source.tree import HEADERS

# A longer body is generated data, so only this many bytes of it are parsed.
_LONGEST = {"function": 512_000, "global": 64_000, "macro": 16_000}
_ENTRIES_PER_DEFINITION = 256

_WRAPPERS = {"function": (HEAD, b""), "global": (b"int v[] = ", b";"), "macro": (b"void f(){", b";}")}
_NAME_OR_STRING = re.compile(rb'"|\b[A-Za-z_]')
_TEMPLATE_ARGUMENTS = re.compile(rb"(?s)<.*>|\s+|^::")
_BYTES_OR_TEXT = re.compile(
    rb"(?i:char|byte|(?:int|\bu)8|const\s+void|void\s+const|\bfile\b)\w{0,8}+(?:\s++const)?\s*+(?:\*|\w++\s*+\[)"
    rb"|\b(?:w?string(?:_view)?|istream)\b|\b(?:span|vector)\s*+<[\w\s:]{0,24}(?:char|byte|int8)"
)
_APPLIED = re.compile(rb"\b([A-Za-z_]\w*+)\s*+\)?\s*+\(")

# The ranks of the entries of a fuzzing dictionary, best first.
_COMPARED, _TABULATED, _OTHER = range(3)
_SIZES = range(2, 41)
_FORMAT = re.compile(rb"%[-+#0]*[\d*]*(\.[\d*]+)?(hh?|ll?|[zjtL])?[diuoxXfegcsp]")
_MESSAGE = re.compile(rb"[A-Za-z]{2}[,:]? +[A-Za-z']{2}|[a-z]{3}(: |[.!]?\n)$")
_INTEGER = re.compile(rb"(0[xX][0-9a-fA-F]{3,16}|[1-9]\d{4,18})[uUlL]*")


class Use(NamedTuple):
    name: str
    line: int
    called: bool


class Symbol(NamedTuple):
    name: str
    kind: Kind
    first_line: int
    last_line: int
    static: bool
    first_word: str
    uses: list[Use]
    sinks: list[Sink]
    takes_bytes: bool


class FileFacts(NamedTuple):
    symbols: list[Symbol]
    includes: list[str]
    literals: dict[bytes, int]
    """The file's strings and numbers for the fuzzer's dictionary, each with its rank. Rank 0 is the most promising."""
    declared: list[str]
    """The names of the functions that a header declares."""
    cut_short: bool
    """Whether some definition was too long to be parsed to its end."""


def parse_file(file: str, source: bytes) -> FileFacts:
    masked = mask(source)
    dialect = dialect_of(file, masked.skeleton)
    starts = line_starts(source)
    symbols = []
    ranks: dict[bytes, int] = {}
    definitions = outline(source, masked)
    for definition in definitions:
        uses, sinks, parameters = [], [], b""
        if definition.body:
            body = _Body(dialect, masked, definition, definition.body)
            uses = [Use(name, bisect_right(starts, at), called) for at, name, called in body.uses()]
            for rank, entry in sorted(set(body.dictionary()))[:_ENTRIES_PER_DEFINITION]:
                if definition.kind == "function" or not is_secret_setting(definition.name, os.fsdecode(entry)):
                    ranks[entry] = min(rank, ranks.get(entry, rank))
        if definition.body and definition.kind == "function":
            opening = definition.body.start
            parameters = masked.skeleton[definition.start : opening].partition(b"(")[2]
            found = find_sinks(parameters, masked.skeleton[definition.body][: _LONGEST["function"]])
            sinks = [Sink(bisect_right(starts, opening + at), operation, value) for at, operation, value in found]
        name, kind, start, end, _, static, first_word = definition
        first, last = bisect_right(starts, start), bisect_right(starts, end - 1)
        uses, takes_bytes = list(dict.fromkeys(uses)), _BYTES_OR_TEXT.search(parameters) is not None
        symbols.append(Symbol(name, kind, first, last, static, first_word, uses, sinks, takes_bytes))
    includes = list(dict.fromkeys(map(os.fsdecode, masked.includes)))
    declared = _declared(masked.skeleton, definitions) if file.endswith(HEADERS) else []
    cut_short = any(one.body and one.body.stop - one.body.start > _LONGEST[one.kind] for one in definitions)
    # A file with a secret gives no literals, since the fuzzer puts them into inputs, and cards show inputs.
    words = {} if holds_private_key(source) or holds_token(source) else ranks
    return FileFacts(symbols, includes, words, declared, cut_short)


def _declared(skeleton: bytes, definitions: list[Definition]) -> list[str]:
    """Return the names of the functions that a header declares.

    Every name that is followed by `(` outside a body is taken. Some are macros, which do no harm, since no function has
    their name.
    """
    outside = bytearray(skeleton)
    for body in (definition.body for definition in definitions if definition.body):
        outside[body] = bytes(len(outside[body]))
    return sorted({name.decode() for name in _APPLIED.findall(outside)})


def line_starts(source: bytes) -> list[int]:
    return [0, *(newline.end() for newline in re.finditer(b"\n", source))]


@lru_cache(maxsize=8192)
def _plain_name(text: bytes) -> str:
    """Return a name without template arguments. The cache makes equal names one object, so workers send it once."""
    return _TEMPLATE_ARGUMENTS.sub(b"", text).decode(errors="replace")


class _Body:
    """The body of a function, a global or a macro, with enough code added around it to be parsed alone."""

    def __init__(self, dialect: Dialect, masked: Masked, definition: Definition, span: slice) -> None:
        self._kind = definition.kind
        text = masked.uncommented if self._kind == "macro" else masked.code
        before, after = _WRAPPERS[self._kind]
        body = text[span][: _LONGEST[self._kind]]
        self._code = before + body + after
        self._wrapper = len(before)
        self._offset = span.start - len(before)
        self._parameters = set(re.findall(rb"\w+", text[definition.start : span.start].partition(b"(")[2]))
        only_numbers = self._kind == "global" and b"," in body and not _NAME_OR_STRING.search(body)
        self._captures = {} if only_numbers or not body.strip() else captures(dialect, self._code)

    def uses(self) -> list[tuple[int, str, bool]]:
        """Return (offset, name, is a call) for each call, and for the first mention of each name that is not local."""
        calls = dict(self._texts("call"))
        hidden = self._parameters | {text for _, text in self._texts("local")}
        mentions = {text: at for at, text in reversed(self._texts("name")) if at not in calls}
        found = [(at, text, True) for at, text in calls.items()]
        found += [(at, text, False) for text, at in mentions.items()]
        return sorted((at, _plain_name(text), called) for at, text, called in found if text not in hidden)

    def dictionary(self) -> Iterator[tuple[int, bytes]]:
        """Yield the body's strings and numbers for the fuzzer's dictionary, as (rank, bytes). Rank 0 is the best."""
        compared = {at for at, _ in self._texts("compared")}
        usual = _OTHER if self._kind == "function" else _TABULATED
        for at, text in self._texts("string"):
            rank = _COMPARED if at in compared else usual
            yield from ((rank, entry) for entry in _string_entries(text, rank))
        numbers = self._texts("number")
        is_named_number = self._kind != "function" and len(numbers) == 1
        for at, text in numbers:
            if at in compared or is_named_number:
                rank = _COMPARED if at in compared else usual
                yield from ((rank, entry) for entry in _number_entries(text))

    def _texts(self, capture: str) -> list[tuple[int, bytes]]:
        nodes: list[Node] = self._captures.get(capture, [])
        return [
            (start + self._offset, self._code[start:end])
            for start, end in sorted(node.byte_range for node in nodes)
            if self._wrapper <= start < end
        ]


def _string_entries(literal: bytes, rank: int) -> list[bytes]:
    """Return a string's bytes for the fuzzer's dictionary, or [] if it is too short, too long or like a message."""
    value = string_value(literal)
    prose = rank != _COMPARED and (_FORMAT.search(value) or _MESSAGE.search(value))
    return [value] if len(value) in _SIZES and not prose else []


def _number_entries(literal: bytes) -> list[bytes]:
    """Return a number's bytes for the fuzzer's dictionary. Both byte orders are given, as an input may use either."""
    digits = _INTEGER.fullmatch(literal.replace(b"'", b""))
    value = int(digits[1], 0) if digits else 0
    is_mask_or_size = "0" not in f"{value:b}".rstrip("0")
    if value < 256 or is_mask_or_size:
        return []
    size = next(size for size in (2, 4, 8) if value < 256**size)
    return [value.to_bytes(size, "little"), value.to_bytes(size, "big")]
