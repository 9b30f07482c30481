"""Finds the definitions in a C or C++ file by pairing braces.

A full parser is confused by macros that it cannot expand, and then misses the functions after them too. So the file is
cut into definitions first, and each body is parsed alone.
"""

import re
from typing import NamedTuple

from ousast.source.c import heads
from ousast.source.c.masking import Definition, Masked
from ousast.source.facts import Kind, last_component

_LONGEST_HEAD = 4096
_DEEPEST_SCOPE = 32
_MOST_BLOCKS = 64

_STOP = re.compile(rb"[{};]")
_WORD_START = re.compile(rb"[A-Za-z_~]|\[\[")
_PARAGRAPH_END = re.compile(rb"(?s).*(?:\n[ \t\r]*\n|\b(?:public|private|protected)\s*:(?!:))")
_OLD_STYLE = re.compile(rb"(?s).*[\w)]\s*+\(\s*+\w++(?>(?:\s*+,\s*+\w++)*)\s*+\)(?=\s*+[A-Za-z_])")
_ENUMERATOR = re.compile(rb"[{,]\s*+([A-Za-z_]\w*+)\s*+(?=[=,}])")
_NO_DEFINITION = re.compile(r"\b(extern|friend|using|namespace)\b|^\s*(class|struct|union|enum)\s+\w+\s*$")


class _Scope(NamedTuple):
    prefix: str = ""
    in_record: bool = False
    hidden: bool = False
    depth: int = 0


class _OldStyle(NamedTuple):
    """The byte range of a possible K&R function signature. `known` is the number of definitions found before it."""

    start: int
    end: int
    known: int


def outline(source: bytes, masked: Masked) -> list[Definition]:
    scanner = _Scanner(source, masked.skeleton)
    scanner.scan(0, len(source), _Scope())
    return sorted(scanner.found + masked.macros, key=lambda definition: definition.start)


class _Scanner:
    def __init__(self, source: bytes, skeleton: bytes) -> None:
        self.found: list[Definition] = []
        self._source = source
        self._skeleton = skeleton
        self._closers = _pair_braces(skeleton)

    def scan(self, start: int, end: int, scope: _Scope) -> None:
        position = start
        blocks: list[slice] = []
        old_style: _OldStyle | None = None
        while scope.depth < _DEEPEST_SCOPE and (stop := _STOP.search(self._skeleton, position, end)):
            at, position = stop.span()
            word = _WORD_START.search(self._skeleton, start, at)
            start = word.start() if word else at
            near = max(start, at - _LONGEST_HEAD)
            if stop[0] == b"{":
                body = slice(at, position := self._block_end(at, end))
                if word and not self._block(near, body, scope) and len(blocks) < _MOST_BLOCKS:
                    blocks.append(body)
                    continue
                if old_style and not word:
                    # The declarations that looked like globals were the parameters of this K&R function.
                    del self.found[old_style.known :]
                    head = self._head(old_style.start, old_style.end)
                    self._function(old_style.start, head, body, scope, typeless=True)
                old_style = None
            elif stop[0] == b";" and word:
                if not blocks and (parameters := _OLD_STYLE.match(self._skeleton, near, at)):
                    old_style = _OldStyle(near, parameters.end(), len(self.found))
                self._declaration(start, position, blocks[0] if blocks else None, scope)
            start, blocks = position, []

    def _block(self, start: int, body: slice, scope: _Scope) -> bool:
        """Record what a `{...}` block defines. Return whether it ends the statement, as a function's body does."""
        head = self._head(start, body.start)
        if head.text.count("(") > head.text.count(")"):
            return False
        if space := heads.namespace(head):
            prefix = scope.prefix if space.text in ("", "extern") else f"{scope.prefix}{space.text}::"
            inner = _Scope(prefix, False, scope.hidden or not space.text, scope.depth + 1)
            self.scan(body.start + 1, body.stop, inner)
            return True
        if record := heads.record(head):
            self._record(start, *record, body, scope)
            return False
        if "=" in head.flat or heads.awaits_member_initialiser(head):
            return False
        return self._function(start, head, body, scope, typeless=scope.in_record)

    def _record(self, start: int, keyword: str, name: heads.Name, body: slice, scope: _Scope) -> None:
        first = self._first_byte(start, name)
        if name.text:
            self.found.append(Definition(scope.prefix + name.text, "type", first, body.stop))
        if keyword == "enum":
            self.found += (
                Definition(scope.prefix + member[1].decode(), "constant", *member.span(1))
                for member in _ENUMERATOR.finditer(self._skeleton, body.start, body.stop)
            )
        else:
            prefix = f"{scope.prefix}{name.text}::" if name.text else scope.prefix
            self.scan(body.start + 1, body.stop, _Scope(prefix, True, scope.hidden, scope.depth + 1))

    def _function(self, start: int, head: heads.Head, body: slice, scope: _Scope, *, typeless: bool) -> bool:
        name = heads.function(head, typeless=typeless)
        if not name:
            return False
        first = self._first_byte(start, name)
        words = re.findall(r"\w+", head.flat[first - start : name.offset])
        static = scope.hidden or ("static" in words and not scope.in_record)
        prefix = scope.prefix
        if "friend" in words:
            prefix = prefix.removesuffix(last_component(prefix[:-2]) + "::")
        elif name.text.startswith(prefix) and not scope.in_record:
            prefix = ""
        first_word = words[0] if words and not scope.in_record else ""
        self.found.append(Definition(prefix + name.text, "function", first, body.stop, body, static, first_word))
        return True

    def _declaration(self, start: int, end: int, block: slice | None, scope: _Scope) -> None:
        opening = block.start if block else end - 1
        start = max(start, opening - _LONGEST_HEAD)
        head = self._head(start, opening)
        names = [] if _NO_DEFINITION.search(head.flat) and "=" not in head.flat else heads.variables(head)
        kind: Kind = "type" if re.search(r"\b(typedef|using)\b", head.flat) else "global"
        equals = head.flat.find("=")
        value = slice(start + equals + 1, end - 1) if equals >= 0 else block
        if block:
            tail = self._head(block.stop, min(end - 1, block.stop + _LONGEST_HEAD))
            if heads.record(head):
                names = []
                value = slice(block.stop + tail.flat.find("=") + 1, end - 1) if "=" in tail.flat else None
            names += (heads.Name(name.text, len(head.text.rstrip())) for name in heads.variables(tail))
        static = scope.hidden or re.search(r"\bstatic\b", head.flat) is not None
        if kind == "type" or static or not scope.in_record:
            for name in names:
                first, body = self._first_byte(start, name), value if kind == "global" else None
                hidden = static and not scope.in_record
                self.found.append(Definition(scope.prefix + name.text, kind, first, end, body, hidden))

    def _head(self, start: int, end: int) -> heads.Head:
        # Decoding gives one character for each byte, so the offsets stay valid.
        return heads.read_head(self._skeleton[start:end].decode("ascii", "replace"))

    def _first_byte(self, start: int, name: heads.Name) -> int:
        """Return the offset at which the definition of `name` starts.

        A macro call without a semicolon would seem to be part of the next definition. So an empty line is taken as a
        boundary too.
        """
        at = start + name.offset
        paragraph = _PARAGRAPH_END.match(self._source, start, at)
        word = _WORD_START.search(self._skeleton, paragraph.end() if paragraph else start, at)
        return word.start() if word else at

    def _block_end(self, opening: int, end: int) -> int:
        if opening in self._closers:
            return min(self._closers[opening], end)
        # A macro or an #if hides the closing brace, so take the next brace at the start of a line.
        closer = self._skeleton.find(b"\n}", opening, end)
        return end if closer < 0 else closer + 2


def _pair_braces(skeleton: bytes) -> dict[int, int]:
    closers, opened = {}, []
    for brace in re.finditer(rb"[{}]", skeleton):
        if brace[0] == b"{":
            opened.append(brace.start())
        elif opened:
            closers[opened.pop()] = brace.end()
    return closers
