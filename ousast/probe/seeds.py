"""What fuzzing starts from: the tree's own test data, and its literals as a dictionary."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from ousast.probe.corpus import LARGEST_INPUT
from ousast.source import secrets, tree
from ousast.source.literals import string_value

_MOST_FOUND_SEEDS = 64
_LARGEST_FOUND_SEED = 4096
_MOST_TEST_SOURCES = 200
_LARGEST_TEST_SOURCE = 1 << 20
_MOST_STRINGS = 200
_SHORTEST_STRING = 8
_MOST_WORDS = 1500
_STRING = rb'"(?>(?:[^"\\\n]|\\.)*)"'
_ADJACENT_STRINGS = re.compile(rb"(?<!')(?>(?:%b\s*+)+)" % _STRING)
_PROSE = re.compile(rb"[A-Za-z_%./-][\w %.,:'!/()\n-]*")
_DATA_FOLDER = re.compile(r"(?i)(^|/)[^/]*(data|inputs?|fixtures?|seeds?|corpus|corpora|resources?)[^/]*/")
_NOT_DATA = re.compile(
    r"(?i)\.(c|cc|cpp|cxx|h|hh|hpp|o|a|so|in|am|ac|m4|mk|sh|bat|py|rb|pl|cmake|build|\w*proj|sln|ds[pw]|expected)$"
    r"|(^|/)(\.[^/]*|makefile[^/]*|cmakelists\.txt|licen[cs]e[^/]*|copying[^/]*)$"
)


def seeds(source: Path, named: Iterable[str]) -> Iterator[bytes]:
    """All that the user named, and a varied choice of the data and the long strings among the tests."""
    for name in named:
        place = source / name
        files = [Path(entry) for _, entry in tree.walk(place) if not entry.is_symlink()] if place.is_dir() else [place]
        yield from map(_start_of, files)
    readable = [
        (path, entry)
        for path, entry in tree.walk(source)
        if not entry.is_symlink() and not secrets.is_secret(path) and os.access(entry, os.R_OK)
    ]
    yield from _data_files(readable)
    tests = (Path(entry) for path, entry in readable if path.endswith(tree.SOURCES) and tree.is_test(path))
    yield from _strings(islice(tests, _MOST_TEST_SOURCES))


def _strings(tests: Iterable[Path]) -> list[bytes]:
    runs = (run for path in tests for run in _ADJACENT_STRINGS.findall(_start_of(path, _LARGEST_TEST_SOURCE)))
    values = dict.fromkeys(b"".join(map(string_value, re.findall(_STRING, run))) for run in runs)
    found = [value for value in values if len(value) >= _SHORTEST_STRING and not _PROSE.fullmatch(value)]
    return found[:: len(found) // _MOST_STRINGS + 1]


def _data_files(files: Iterable[tuple[str, os.DirEntry[str]]]) -> Iterator[bytes]:
    by_kind: dict[tuple[str, str], list[os.DirEntry[str]]] = defaultdict(list)
    for path, entry in files:
        if (tree.is_test(path) or _DATA_FOLDER.search(path)) and not _NOT_DATA.search(path):
            by_kind[os.path.dirname(path), os.path.splitext(path)[1]].append(entry)
    smallest_first = (sorted(kind, key=lambda entry: entry.stat().st_size) for kind in by_kind.values())
    in_turn = filter(None, chain.from_iterable(zip_longest(*smallest_first)))
    yield from (_start_of(Path(entry), _LARGEST_FOUND_SEED) for entry in islice(in_turn, _MOST_FOUND_SEEDS))


def dictionary(literals: Iterable[bytes]) -> bytes:
    """In libFuzzer's format, which refuses an empty file and words past 64 bytes."""
    words = islice((word for word in chain([b"\0"], literals) if 0 < len(word) <= 64), _MOST_WORDS)
    return "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in words).encode()


def _start_of(path: Path, most: int = LARGEST_INPUT) -> bytes:
    with path.open("rb") as file:
        return file.read(most)
