"""Copies of a tree for jobs.

The tree's own build gets all but the files that are named like secrets. What is ignored or secret is then withdrawn
from the copy, before any job that a model steers can see it.
"""

import filecmp
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ousast.source import access, redaction, secrets, tree
from ousast.source.caps import LARGEST_FILE
from ousast.source.ignoring import Ignored, origin_of, record_origin

_NEEDED_TO_LOAD = (
    r"\.(a|o|so(\.\d+)*|node|jar|wasm|go)$|(^|/)(go\.(mod|sum|work)|modules\.txt|package\.json)$|\.(egg|dist)-info/"
)
_NAMED_BY_ITS_FOLDER = ("__init__", "__main__", "index", "mod")
_DIRECTIVE = rb"(?m)^[ \t]*#[ \t]*(?:include|import|embed|define).*"
_NAME = rb"[\w+-]+"


def copy_without_secrets(
    source: Path,
    destination: Path,
    skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False,
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    """Copy all that a build may need, which includes what git ignores."""
    destination.mkdir(parents=True)
    record_origin(destination, source)
    for path, entry in tree.walk(source, skips=skips):
        checkpoint()
        if not secrets.is_secret(path):
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):
                shutil.copy(entry, destination / path, follow_symlinks=False)


def withdraw_code(copy: Path) -> None:
    """Delete the ignored code that no other code names, and mask the secrets in the rest.

    Generated code is named by the code that imports it, and stays.
    """
    files, ignored = _files(copy), Ignored(copy)
    code = {path for path in files if secrets.is_code(path)}
    doubtful = {path for path in code if path in ignored and not re.search(_NEEDED_TO_LOAD, path)}
    unused = doubtful.copy()
    users = {path for path in files if secrets.is_code(path) or secrets.is_build_file(path)} - doubtful
    while unused and users:
        names = {os.fsdecode(name) for path in users for name in set(re.findall(_NAME, _content(copy / path)))}
        users = {path for path in unused if _import_name(path) in names or path.endswith(tree.SOURCES)}
        unused -= users
    for path in code:
        if path in unused:
            _delete(copy / path)
        else:
            _mask(copy, path, ignored=path in ignored)


def withdraw_data(copy: Path, flags: Iterable[str] = (), is_code: Callable[[str], bool] = secrets.is_code) -> None:
    """Delete the user's ignored or secret files other than code, and mask the secrets in the rest.

    What a build has made stays, and so does what the compiler or the loader will ask for again.
    """
    files, ignored, origin = _files(copy), Ignored(copy), origin_of(copy)
    own = {path for path in files if not is_code(path) and os.path.lexists(origin / path)}
    doubtful = {path for path in own if path in ignored and not re.search(_NEEDED_TO_LOAD, path)}
    included = _included(copy, files, doubtful, flags)
    twins = _by_name(own - doubtful)
    embedded = tuple(_embedded(copy, files)) if doubtful else ()
    for path in own - included:
        namesakes = (copy / other for other in twins[os.path.basename(path)])
        is_private = path in doubtful and not any(_are_equal(copy / path, other) for other in namesakes)
        if is_private or access.why_secret(path, _content(copy / path)):
            _delete(copy / path)
            if any(fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*") for glob in embedded):
                (copy / path).touch()  # Go compiles the package again with each testcase.
        elif secrets.holds_settings(path) or secrets.is_build_file(path):
            _mask(copy, path)


def is_intact(copy: Path, path: str) -> bool:
    """Return whether a file of the copy is as in the user's tree, but for what was masked."""
    original = origin_of(copy) / path
    if _are_equal(original, copy / path):
        return True
    masked = redaction.masked(path, _content(original), ignored=path in Ignored(copy))
    return bool(masked) and masked == _content(copy / path)


def _files(copy: Path) -> list[str]:
    return [path for path, _ in tree.walk(copy)]


def _import_name(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    return os.path.basename(os.path.dirname(path)) if stem in _NAMED_BY_ITS_FOLDER else stem


def _included(copy: Path, files: list[str], wanted: set[str], flags: Iterable[str]) -> set[str]:
    """Return those of the wanted files that C or C++ code, or a compiler flag, names."""
    by_name, found = _by_name(wanted), set[str]()
    mentions = [os.fsencode(flag) for flag in flags]
    users = {path for path in files if path.endswith(tree.C_FAMILY)}
    while by_name and (users or mentions):
        mentions += (line for path in users for line in re.findall(_DIRECTIVE, _content(copy / path)))
        names = re.findall(rb"[\w.+-]+", b" ".join(mentions).replace(b"-include", b" "))
        users = {path for name in names for path in by_name.pop(os.fsdecode(name), ())}
        found, mentions = found | users, []
    return found


def _embedded(copy: Path, files: list[str]) -> Iterator[str]:
    """Yield the globs of Go's embed directives."""
    for path in files:
        for line in re.findall(rb"(?m)^//go:embed (.*)", _content(copy / path)) if path.endswith(".go") else ():
            for glob in os.fsdecode(line).split():
                yield os.path.join(os.path.dirname(path), glob.strip('"`').removeprefix("all:"))


def _by_name(paths: Iterable[str]) -> defaultdict[str, list[str]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[os.path.basename(path)].append(path)
    return grouped


def _are_equal(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return not (one.is_symlink() or other.is_symlink()) and filecmp.cmp(one, other, shallow=False)
    return False


def _content(file: Path) -> bytes:
    """Return a text file's content, or else nothing. A build may have left a link that leads anywhere."""
    with suppress(OSError):
        if not file.is_symlink() and file.stat().st_size <= LARGEST_FILE:
            with file.open("rb") as stream:
                head = stream.read(1024)
                return b"" if b"\0" in head else head + stream.read()
    return b""


def _delete(file: Path) -> None:
    file.parent.chmod(0o755)
    file.unlink()


def _mask(copy: Path, path: str, *, ignored: bool = False) -> None:
    content = _content(file := copy / path)
    if (masked := redaction.masked(path, content, ignored=ignored)) != content:
        file.chmod(file.stat().st_mode | 0o200)
        file.write_bytes(masked)
