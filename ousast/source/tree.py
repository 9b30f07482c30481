"""The files of an audited tree: which there are, what they are for, and a key for their content."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ousast.storage import digest, write_atomically
from ousast.version import VERSION

C_SOURCES = (".c",)
CPP_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CC", ".CPP", ".CXX")
SOURCES = C_SOURCES + CPP_SOURCES
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".H")
C_FAMILY = (*SOURCES, *HEADERS, ".inc", ".inl", ".ipp", ".tcc")

SOURCE_FOLDERS = ("src", "lib", "app", "internal", "pkg")

_VERSION_CONTROL = {".git", ".hg", ".svn"}
_TEST = (
    r"(?i)(^|/)((\w+[_-])?tests?([_-]\w+)?|testing|testsuite|unit_?tests?|regress(ion)?|examples?|samples?|demos?|docs?"
    r"|bench(marks?)?|fuzz(ers?|ing)?)/|(^|[/_.-])(tests?|unittest|bench(mark)?|example|demo)([_.-][^/]*|\d*\.\w+)$"
)
_TEST_FOLDER = r"(?i)(^|/)(\w+[_-])?(tests?|testing|testsuite|unit_?tests?|regress(ion)?)([_-]\w+)?/"
_VENDORED = (
    r"(?i)(^|/)(third[_-]?party|3rd[_-]?party|vendor(ed)?|extern(al)?s?|deps|contrib|node_modules"
    r"|subprojects)/"
)


def is_test(path: str) -> bool:
    """Return whether the path is named like a test, an example or a benchmark. The index knows which files are."""
    return re.search(_TEST, path) is not None


def is_in_test_folder(path: str) -> bool:
    """Return whether a folder's name says `test`, which is far stronger evidence than `docs` or `samples`."""
    return re.search(_TEST_FOLDER, path) is not None


def is_vendored(path: str) -> bool:
    return re.search(_VENDORED, path) is not None


def walk(
    root: Path | str,
    prefix: str = "",
    passed_over: dict[str, str] | None = None,
    skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each regular file and symlink with its relative path, in a fixed order. No link is followed.

    All else, but for version control's own data, is put in `passed_over` with the reason.
    """
    passed_over = {} if passed_over is None else passed_over
    try:
        with os.scandir(root) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except PermissionError:
        passed_over[prefix or "./"] = "is a folder that cannot be read"
        return
    for entry in entries:
        if entry.name in _VERSION_CONTROL:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not skips(entry):
                yield from walk(entry.path, f"{prefix}{entry.name}/", passed_over, skips)
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name, entry
        else:
            passed_over[prefix + entry.name] = "is not a regular file"


def stamp(status: os.stat_result) -> str:
    """Changes whenever the file does: unlike the modification time, the change time cannot be set back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_key(root: Path, memo: Path, skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False) -> str:
    """A key for the tree's content. `memo` remembers each file's hash, so only changed files are read."""
    import json  # Reading and searching load this module, and have no time for it.

    before: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        version, kept = json.loads(memo.read_bytes())
        before = kept if version == VERSION else {}
    now = {}
    for path, entry in walk(root, skips=skips):
        current = stamp(entry.stat(follow_symlinks=False))
        known = before.get(path)
        now[path] = known if known and known[0] == current else [current, _file_key(entry)]
    if now != before:
        write_atomically(memo, json.dumps([VERSION, now]))
    return digest("\0".join(f"{path}\0{key}" for path, (_, key) in now.items()))


def _file_key(entry: os.DirEntry[str]) -> str:
    import hashlib  # As with json, above.

    if entry.is_symlink():
        return digest("link", os.readlink(entry))
    if not os.access(entry, os.R_OK):
        return "unreadable"
    with open(entry, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
