"""A target of many functions that only a key opens, so that each is a card and no fuzzer gets in first."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

_IN_A_FILE = 200
_FNV_START, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3

_DOOR = """
static int {door}(const uint8_t *data, size_t size) {{
    char *room = malloc({room});
    memcpy(room, data, size);
    int first = room[0];
    free(room);
    return first;
}}
"""
_DRIVER = """
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
    uint64_t hash = {start}u;
    for (size_t at = 0; at < size; at++) hash = (hash ^ data[at]) * {prime}u;
{halls}
    return 0;
}}
"""
_INCLUDES = "#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"


def key(door: str) -> str:
    """No key is like another, or the fuzzer would find the rest from the first."""
    return hashlib.sha256(door.encode()).hexdigest()[:16]


def door_in(text: str) -> str:
    """The first that is named."""
    return next(iter(re.findall(r"\b[a-z]+_door_\d+\b", text)), "")


class House(NamedTuple):
    folder: Path
    size: int
    bugs: frozenset[int]
    """The doors whose room is too small for their key."""

    def door(self, number: int) -> str:
        return f"{self.folder.name}_door_{number}"

    def write(self) -> None:
        self.folder.mkdir()
        halls = [range(first, min(first + _IN_A_FILE, self.size)) for first in range(0, self.size, _IN_A_FILE)]
        for hall in halls:
            (self.folder / f"hall_{hall.start}.c").write_text(self._hall(hall))
        declared = "".join(f"int hall_{hall.start}(uint64_t, const uint8_t *, size_t);\n" for hall in halls)
        calls = "\n".join(f"    hall_{hall.start}(hash, data, size);" for hall in halls)
        driver = _DRIVER.format(start=_FNV_START, prime=_FNV_PRIME, halls=calls)
        (self.folder / f"porch_of_{self.folder.name}.c").write_text(_INCLUDES + declared + driver)

    def _hall(self, numbers: range) -> str:
        doors = "".join(_DOOR.format(door=self.door(one), room=4 if one in self.bugs else 64) for one in numbers)
        locks = "".join(
            f"    if (hash == {_hashed(key(door))}u) return {door}(data, size);\n" for door in map(self.door, numbers)
        )
        head = f"int hall_{numbers.start}(uint64_t hash, const uint8_t *data, size_t size)"
        return f"{_INCLUDES}{doors}\n{head} {{\n{locks}    return 0;\n}}\n"


def _hashed(text: str) -> int:
    value = _FNV_START
    for byte in text.encode():
        value = (value ^ byte) * _FNV_PRIME % 2**64
    return value
