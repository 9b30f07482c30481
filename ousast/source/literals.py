"""Literals as entries of a fuzzing dictionary."""

import re

COMPARED, TABULATED, OTHER = range(3)

_SIZES = range(2, 41)
_ESCAPE = re.compile(rb"(?s)\\(?:([0-7]{1,3})|x([0-9a-fA-F]+)|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\r?\n|(.))")
_NAMED_ESCAPES = bytes.maketrans(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v")
_FORMAT = re.compile(rb"%[-+#0]*[\d*]*(\.[\d*]+)?(hh?|ll?|[zjtL])?[diuoxXfegcsp]")
_MESSAGE = re.compile(rb"[A-Za-z]{2}[,:]? +[A-Za-z']{2}|[a-z]{3}(: |[.!]?\n)$")
_INTEGER = re.compile(rb"(0[xX][0-9a-fA-F]{3,16}|[1-9]\d{4,18})[uUlL]*")


def string_value(literal: bytes) -> bytes:
    return _ESCAPE.sub(_unescape, literal.partition(b'"')[2][:-1])


def string_entries(literal: bytes, rank: int) -> list[bytes]:
    value = string_value(literal)
    prose = rank != COMPARED and (_FORMAT.search(value) or _MESSAGE.search(value))
    return [value] if len(value) in _SIZES and not prose else []


def number_entries(literal: bytes) -> list[bytes]:
    """In both byte orders, since the source does not say which one the format has."""
    digits = _INTEGER.fullmatch(literal.replace(b"'", b""))
    value = int(digits[1], 0) if digits else 0
    is_mask_or_size = "0" not in f"{value:b}".rstrip("0")
    if value < 256 or is_mask_or_size:
        return []
    size = next(size for size in (2, 4, 8) if value < 256**size)
    return [value.to_bytes(size, "little"), value.to_bytes(size, "big")]


def _unescape(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, other = escape.groups(b"")
    if octal or hexadecimal:
        return bytes([int(octal or hexadecimal, 8 if octal else 16) & 0xFF])
    if code_point:
        return chr(min(int(code_point[1:], 16), 0x10FFFF)).encode(errors="replace")
    return other.translate(_NAMED_ESCAPES)
