"""Reads a repository's index and its lists of excluded files, without running git.

Git would have to run as a sandbox job, since a repository's config can start programs, and that is too slow for `peek`.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ousast.source import tree

_LARGEST_TEXT = 1 << 20
_DEEPEST_INCLUDE = 3
_SETTING = r'(?im)^[ \t]*(?:\[[^\]\n]*\][ \t]*)?(excludesfile|path)[ \t]*=[ \t]*(?:"([^"\n]*)"|([^#;\n]*))'
_HEADER_BYTES = 12
_STAT_BYTES = 40
_EXTENDED = 0x4000
_PREFIX_COMPRESSED = 4


def text_of(file: Path) -> str:
    """Return a small file's text. It is empty if the file is missing, or is a pipe or a device."""
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as stream:
                return os.fsdecode(stream.read(_LARGEST_TEXT)).removeprefix("\ufeff")
    return ""


def users_excludes() -> list[Path]:
    """Return the files that say what the user's git ignores in every repository."""
    home = Path.home()
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git")
    chosen = os.environ.get("GIT_CONFIG_GLOBAL")
    configs = [Path("/etc/gitconfig"), *([Path(chosen)] if chosen else [folder / "config", home / ".gitconfig"])]
    return [file for config in configs for file in _excludes_named_in(config)] or [folder / "ignore"]


def own_excludes(repository: Path) -> list[Path]:
    shared = _shared_folder(repository)
    return [*(repository / file for file in _excludes_named_in(shared / "config")), shared / "info/exclude"]


def tracked(repository: Path) -> frozenset[str]:
    """Return the paths in git's index. If it cannot be read, no file counts as tracked, so fewer files are served."""
    folder = _own_folder(repository)
    is_sha256 = re.search(r"(?i)objectformat\s*=\s*sha256", text_of(_shared_folder(repository) / "config"))
    with suppress(OSError, ValueError):
        indexes = [file for file in (folder / "index", *sorted(folder.glob("sharedindex.*"))) if file.is_file()]
        return _paths_in(tuple((file, tree.stamp(file.stat())) for file in indexes), 32 if is_sha256 else 20)
    return frozenset()


def _own_folder(repository: Path) -> Path:
    """Return `.git`, or the folder that it names in a submodule or a linked work tree."""
    return repository / (text_of(repository / ".git").removeprefix("gitdir:").strip() or ".git")


def _shared_folder(repository: Path) -> Path:
    folder = _own_folder(repository)
    return folder / text_of(folder / "commondir").strip()


def _excludes_named_in(config: Path, depth: int = 0) -> Iterator[Path]:
    """Yield each `core.excludesFile`. Every include is followed, whatever its condition."""
    text = text_of(config)
    if "excludesfile" not in text.lower() and "[include" not in text.lower():
        return
    for name, quoted, bare in re.findall(_SETTING, text)[:20]:
        file = Path(os.path.expanduser((quoted or bare.strip()).replace("\0", "")))
        if name.lower() != "path":
            yield file
        elif depth < _DEEPEST_INCLUDE:
            yield from _excludes_named_in(config.parent / file, depth + 1)


@lru_cache(maxsize=16)
def _paths_in(stamped_indexes: tuple[tuple[Path, str], ...], hash_bytes: int) -> frozenset[str]:
    with suppress(IndexError):
        return frozenset(path for file, _ in stamped_indexes for path in _entries(file.read_bytes(), hash_bytes))
    return frozenset()


def _entries(index: bytes, hash_bytes: int) -> Iterator[str]:
    """Yield each path of an index of version 2 to 4, as gitformat-index(5) lays it out."""
    version, count = int.from_bytes(index[4:8]), int.from_bytes(index[8:_HEADER_BYTES])
    start, name = _HEADER_BYTES, b""
    for _ in range(count):
        at = start + _STAT_BYTES + hash_bytes + 2
        if int.from_bytes(index[at - 2 : at]) & _EXTENDED:
            at += 2
        dropped = len(name)
        if version == _PREFIX_COMPRESSED:
            dropped, at = _varint(index, at)
        end = index.index(b"\0", at)
        name = name[: len(name) - dropped] + index[at:end]
        start = end + 1 if version == _PREFIX_COMPRESSED else start + (end - start + 8) // 8 * 8
        yield os.fsdecode(name)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the variable-length number that starts at `at`, and the offset after it."""
    value = -1
    for end in range(at, at + 4):
        value = (value + 1) << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("The index is damaged.")
