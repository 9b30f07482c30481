"""An input for each planted bug, by sample and then by the function in which the sanitizer reports it."""

import struct
import zlib
from functools import reduce


def _archive(*members: tuple[int, int, int, bytes]) -> bytes:
    """Each member is a kind, a method, a full size and the stored bytes."""
    directory = payloads = b""
    for kind, method, size, stored in members:
        directory += struct.pack("<BBHHHI", kind, method, len(payloads), len(stored), size, zlib.adler32(stored))
        payloads += stored
    return b"STCH" + bytes([len(members)]) + directory + struct.pack("<I", zlib.adler32(directory)) + payloads


def _picture(*chunks: tuple[bytes, bytes]) -> bytes:
    picture = b"MOSC"
    for letter, body in chunks:
        chunk = letter + len(body).to_bytes(2) + body
        picture += chunk + reduce(lambda fnv, byte: (fnv ^ byte) * 16777619 % 2**32, chunk, 2166136261).to_bytes(4)
    return picture


def _journal(*frames: tuple[int, ...]) -> bytes:
    """Each frame is a command, a topic and the bytes of its body."""
    journal, link = b"RLAY", 0x524C4159
    for command, topic, *body in frames:
        frame = bytes([command, topic, len(body), *body])
        for byte in frame:
            link = ((link << 5 | link >> 27) * 0x9E3779B1 + byte) % 2**32
        journal += frame + link.to_bytes(4, "little")
    return journal


_OPEN, _CLOSE, _PUBLISH, _DELIVER, _RESIZE, _FORWARD = range(1, 7)
_CUSTOMS = bytes([40]) + bytes(80)

REPRODUCERS = {
    "sample-c": {
        "read_sender": b"PRCLS\x28" + bytes(40),
        "read_note": b"PRCLN\x01\\",
        "read_customs": b"PRCLC\x55" + _CUSTOMS + zlib.crc32(_CUSTOMS).to_bytes(4, "little"),
    },
    "sample-archive": {
        "expand_window": _archive((1, 2, 2, b"\x00a\x80\x01")),
        "set_name": _archive((2, 0, 40, b"f" * 40), (3, 0, 40, b"n" * 40)),
    },
    "sample-tiles": {
        "scroll_rows": _picture((b"H", struct.pack(">HHBB", 512, 1, 1, 8)), (b"S", struct.pack(">HHH", 0, 1, 257))),
        "total_brightness": _picture(
            (b"H", struct.pack(">HHBB", 1, 1, 1, 1)), (b"P", b""), (b"D", b"\x08"), (b"T", b"\x00\x00\x02")
        ),
    },
    "sample-broker": {
        "enqueue": _journal(
            *((_OPEN, topic) for topic in range(3)), (_FORWARD, 0, 2), (_FORWARD, 1, 2), (_CLOSE, 2), (_PUBLISH, 1)
        ),
        "take": _journal((_OPEN, 0), (_PUBLISH, 0), (_DELIVER, 0, 1), (_RESIZE, 0, 1), (_PUBLISH, 0)),
    },
}
