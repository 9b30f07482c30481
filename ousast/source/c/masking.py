"""Replaces the comments and directives of C and C++ with spaces, so that braces pair up and no offset changes."""

import re
from typing import NamedTuple

from ousast.source.facts import Kind

_COMMENT_OR_LITERAL = re.compile(
    rb"""//(?>(?:[^\n\\]++|\\\r?\n?)*)
    |/\*.*?(?:\*/|\Z)
    |"(?:(?<=\WR")|(?<=\W[uUL]R")|(?<=u8R"))([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)
    |"(?>(?:[^"\\\n]++|\\\r?.)*)"?
    |'(?<![0-79a-fA-F]')(?:[^'\\\n]|\\.){1,10}'
    """,
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(rb"(?m)^[ \t\f]*+#[ \t]*(\w*)((?>(?:[^\n\\]++|\\\r?\n?)*))")
_MACRO_HEAD = re.compile(rb"[\s\\]*(\w+)(?:\([^)]*\))?")
_INCLUDED = re.compile(rb'\s*["<]([^">\n]+)')
_ESCAPE = re.compile(rb"(?s)\\(?:([0-7]{1,3})|x([0-9a-fA-F]+)|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\r?\n|(.))")
_NAMED_ESCAPES = bytes.maketrans(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v")
_SPACES_BUT_NEWLINES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


class Definition(NamedTuple):
    """A definition as a span of bytes in one file."""

    name: str
    kind: Kind
    start: int
    end: int
    body: slice | None = None
    """The byte range of a function's body, a global's initial value or a macro's replacement text."""
    static: bool = False
    """Whether the definition is static. For a macro, this says whether it expands to `static`."""
    first_word: str = ""
    """The first word of a function's definition. It may turn out to be another file's macro for `static`."""


class Masked(NamedTuple):
    code: bytes
    """The source with its comments, its directives and the #if branches that `mask` drops replaced by spaces."""
    skeleton: bytes
    """The same as `code`, with the insides of string and character literals blanked too."""
    uncommented: bytes
    """The source without comments, but with its directives."""
    macros: list[Definition]
    includes: list[bytes]


class _Branch(NamedTuple):
    start: int
    dead: bool


def mask(source: bytes, focus: int = -1) -> Masked:
    """Replace a file's comments, its directives and some of its #if branches with spaces.

    An `#if 0` branch is blanked. If the branches of an #if have unbalanced brackets, only one is kept. If the offset
    `focus` is in a branch, that one is kept and its alternatives are blanked.
    """
    uncommented, skeleton = _without_comments(source)
    code = bytearray(uncommented)
    macros, includes = [], []
    groups: list[list[_Branch]] = []
    for directive in _DIRECTIVE.finditer(bytes(skeleton)):
        word, rest = directive.groups()
        _blank(code, skeleton, *directive.span())
        if word in (b"if", b"ifdef", b"ifndef"):
            groups.append([])
        if groups and word.startswith((b"if", b"elif", b"else")):
            dead = rest.strip() == b"0" or (len(groups) > 1 and groups[-2][-1].dead)
            groups[-1].append(_Branch(directive.start(), dead))
        elif groups and word == b"endif":
            _choose_branches(code, skeleton, groups.pop(), directive.start(), focus)
        elif groups and groups[-1][-1].dead:
            continue
        elif word == b"define" and (head := _MACRO_HEAD.match(rest)):
            body = slice(directive.start(2) + head.end(), directive.end())
            static = rest[head.end() :].split()[:1] == [b"static"]
            macros.append(Definition(head[1].decode(), "macro", directive.start(1), body.stop, body, static))
        elif word == b"include" and (name := _INCLUDED.match(uncommented, *directive.span(2))):
            includes.append(name[1])
    return Masked(bytes(code), bytes(skeleton), uncommented, macros, includes)


def string_value(literal: bytes) -> bytes:
    """Return the bytes that a C string literal stands for."""
    return _ESCAPE.sub(_unescape, literal.partition(b'"')[2][:-1])


def _unescape(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, other = escape.groups(b"")
    if octal or hexadecimal:
        return bytes([int(octal or hexadecimal, 8 if octal else 16) & 0xFF])
    if code_point:
        return chr(min(int(code_point[1:], 16), 0x10FFFF)).encode(errors="replace")
    return other.translate(_NAMED_ESCAPES)


def _without_comments(source: bytes) -> tuple[bytes, bytearray]:
    if source.startswith(b"\xef\xbb\xbf"):
        source = b"   " + source[3:]
    code, skeleton = bytearray(source), bytearray(source)
    for token in _COMMENT_OR_LITERAL.finditer(source):
        start, end = token.span()
        # Newlines are blanked too, since a directive continues after a comment of several lines.
        skeleton[start:end] = b" " * (end - start)
        if token[0].startswith(b"/"):
            code[start:end] = token[0].translate(_SPACES_BUT_NEWLINES)
        else:
            skeleton[start] = ord('"')
    return bytes(code), skeleton


def _choose_branches(code: bytearray, skeleton: bytearray, group: list[_Branch], end: int, focus: int) -> None:
    spans = list(map(range, (branch.start for branch in group), [*(b.start for b in group[1:]), end]))
    kept = [span for span, branch in zip(spans, group, strict=True) if not branch.dead]
    if focused := [span for span in spans if focus in span]:
        kept = focused
    elif len(kept) > 1:
        imbalance = {span: _imbalance(skeleton[span.start : span.stop]) for span in kept}
        if any(imbalance.values()):
            kept = [max(kept, key=imbalance.__getitem__)]
    for span in set(spans).difference(kept):
        _blank(code, skeleton, span.start, span.stop)


def _imbalance(text: bytearray) -> int:
    return abs(text.count(b"{") - text.count(b"}")) + abs(text.count(b"(") - text.count(b")"))


def _blank(code: bytearray, skeleton: bytearray, start: int, end: int) -> None:
    code[start:end] = skeleton[start:end] = code[start:end].translate(_SPACES_BUT_NEWLINES)
