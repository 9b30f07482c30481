"""Gathers a fuzzer's starting material: the tree's test data as first inputs, and its literals as a dictionary."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from ousast.runners.corpus import LARGEST_INPUT
from ousast.source import access, tree
from ousast.source.c.masking import string_value
from ousast.source.privacy import secrets
from ousast.source.repository.ignoring import Ignored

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

_File = tuple[str, Path]


def seeds(source: Path, named: Iterable[str]) -> Iterator[bytes]:
    """Yield the fuzzer's first inputs: files that the user named, and a sample of the tests' data files and strings.

    A model may later be shown these inputs. So the tree's secret files are never used, and a file that git ignores is
    used only if the user named it.
    """
    ignored = Ignored(source)
    for name in named:
        place = (source / name).resolve()
        if place.is_relative_to(source):
            was_named = place != source and (place.is_file() or f"{place.relative_to(source)}/" in ignored)
            yield from _contents(_public_files(source, place, () if was_named else ignored), LARGEST_INPUT)
        else:  # Only the user's own target.toml can name such a place.
            yield from map(_start_of, _regular_files(place))
    readable = _public_files(source, source, ignored)
    yield from _data_files(readable)
    tests = (file for file in readable if file[0].endswith(tree.SOURCES) and tree.is_test(file[0]))
    yield from _strings(_contents(islice(tests, _MOST_TEST_SOURCES), _LARGEST_TEST_SOURCE))


def _regular_files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    return [Path(entry) for _, entry in tree.walk(place) if not entry.is_symlink() and os.access(entry, os.R_OK)]


def _public_files(source: Path, place: Path, ignored: Container[str]) -> list[_File]:
    files = ((str(file).removeprefix(os.path.join(source, "")), file) for file in _regular_files(place))
    return [(path, file) for path, file in files if not (secrets.is_secret(path) or path in ignored)]


def _contents(files: Iterable[_File], most: int) -> Iterator[bytes]:
    """Yield up to `most` bytes of each file, with secrets masked. A file that is itself a secret is skipped.

    More than `most` bytes may be read, since the text that gives a secret away may come later.
    """
    for path, file in files:
        content = _start_of(file, max(most, LARGEST_INPUT))
        if not access.why_secret(path, content):
            yield (content if b"\0" in content else secrets.masked(path, content))[:most]


def _strings(tests: Iterable[bytes]) -> list[bytes]:
    runs = (run for code in tests for run in _ADJACENT_STRINGS.findall(code))
    values = dict.fromkeys(b"".join(map(string_value, re.findall(_STRING, run))) for run in runs)
    found = [value for value in values if len(value) >= _SHORTEST_STRING and not _PROSE.fullmatch(value)]
    return found[:: len(found) // _MOST_STRINGS + 1]


def _data_files(files: Iterable[_File]) -> Iterator[bytes]:
    by_kind: dict[tuple[str, str], list[_File]] = defaultdict(list)
    for path, file in files:
        if (tree.is_test(path) or _DATA_FOLDER.search(path)) and not _NOT_DATA.search(path):
            by_kind[os.path.dirname(path), os.path.splitext(path)[1]].append((path, file))
    smallest_first = (sorted(kind, key=lambda file: file[1].stat().st_size) for kind in by_kind.values())
    in_turn = filter(None, chain.from_iterable(zip_longest(*smallest_first)))
    yield from islice(_contents(in_turn, _LARGEST_FOUND_SEED), _MOST_FOUND_SEEDS)


def dictionary(literals: Iterable[bytes]) -> bytes:
    """Return the words as a libFuzzer dictionary. libFuzzer refuses an empty file, and words longer than 64 bytes."""
    words = islice((word for word in chain([b"\0"], literals) if 0 < len(word) <= 64), _MOST_WORDS)
    return "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in words).encode()


def _start_of(path: Path, most: int = LARGEST_INPUT) -> bytes:
    with path.open("rb") as file:
        return file.read(most)
