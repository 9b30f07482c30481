"""Makes the copies of a tree that jobs work on.

A copy starts with every file that is not named like a secret, so that the tree's own build works. Before a model can
run anything in the copy, the files that git ignores or that hold secrets are deleted from it.
"""

import filecmp
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ousast.source import access, tree
from ousast.source.caps import LARGEST_FILE
from ousast.source.privacy import secrets
from ousast.source.repository.ignoring import Ignored, origin_of, record_origin

_NEEDED_TO_LOAD = (
    r"\.(a|o|so(\.\d+)*|node|jar|wasm|go)$|\.(egg|dist)-info/"
    r"|(^|/)(go\.(mod|sum|work)|modules\.txt|package\.json|Cargo\.lock)$"
)
_NAMED_BY_ITS_FOLDER = ("__init__", "__main__", "index", "mod")
_DIRECTIVE = rb"(?m)^[ \t]*#[ \t]*(?:include|import|embed|define).*"
_DEFINITION = rb"(?s)(?:[ \t]*#[ \t]*define[ \t]+|-D)(\w+)(.*)"
_EMBEDDING = {".go": rb"(?m)^[ \t]*//go:embed (.*)", ".rs": rb'include_(?:str|bytes)!\(\s*"([^"]+)"'}
_NAME = rb"[\w+-]+"
_FILE_NAME = rb"[\w.+-]+(?![\w.+/-])"


def copy_without_secrets(
    source: Path,
    destination: Path,
    skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False,
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    """Copy the tree without the files that are named like secrets.

    Files that git ignores stay, as a build may need them.
    """
    destination.mkdir(parents=True)
    record_origin(destination, source)
    left_out = []
    for path, entry in tree.walk(source, skips=skips):
        checkpoint()
        if secrets.is_secret(path):
            left_out.append(path)
        else:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):
                shutil.copy(entry, destination / path, follow_symlinks=False)
    _leave_empty_if_embedded(destination, left_out)


def withdraw_code(copy: Path) -> None:
    """Delete from the copy the code that git ignores and no other code refers to. Mask the secrets in the other code.

    Generated code stays even if git ignores it, since other code imports it.
    """
    files, ignored = _files(copy), Ignored(copy)
    code = {path for path in files if tree.is_code(path)}
    doubtful = {path for path in code if path in ignored and not re.search(_NEEDED_TO_LOAD, path)}
    unused = doubtful.copy()
    users = {path for path in files if tree.is_code(path) or tree.is_build_file(path)} - doubtful
    while unused and users:
        names = {os.fsdecode(name) for path in users for name in set(re.findall(_NAME, _content(copy / path)))}
        users = {path for path in unused if _import_name(path) in names or path.endswith(tree.SOURCES)}
        unused -= users
    for path in code:
        if path in unused:
            _delete(copy / path)
        else:
            _mask(copy, path, ignored=path in ignored)


def withdraw_data(copy: Path, flags: Collection[str] = (), is_code: Callable[[str], bool] = tree.is_code) -> None:
    """Delete from the copy the data files that git ignores or that hold secrets. Mask the secrets in the others.

    A file that the build made stays, unless it is a copy of a deleted file. A file that the compiler or the loader will
    need again stays too.
    """
    files, ignored, origin = _files(copy), Ignored(copy), origin_of(copy)
    own = {path for path in files if not is_code(path) and os.path.lexists(origin / path)}
    doubtful = {path for path in own if path in ignored and not re.search(_NEEDED_TO_LOAD, path)}
    settings = {path for path in own if secrets.holds_settings(path) or tree.is_build_file(path)}
    included = _included(copy, files, doubtful | settings, flags)
    twins, private = _by_name(own - doubtful), []
    for path in own - included:
        namesakes = (copy / other for other in twins[os.path.basename(path)])
        is_private = path in doubtful and not any(_are_equal(copy / path, other) for other in namesakes)
        if is_private or access.why_secret(path, _content(copy / path)):
            private.append(path)
        elif path in settings:
            _mask(copy, path)
    made = [path for path in files if not (is_code(path) or path in own or re.search(_NEEDED_TO_LOAD, path))]
    private += _copies_among(copy, made, private) - _included(copy, files, set(made), flags) if private else ()
    for path in private:
        _delete(copy / path)
    _leave_empty_if_embedded(copy, private)


def emptied_secrets(copy: Path) -> list[str]:
    """Return the empty files that stand in for secret files in the copy, because code embeds those when it compiles."""
    return [path for path in _files(copy) if secrets.is_secret(path) and not _content(copy / path)]


def is_intact(copy: Path, path: str) -> bool:
    """Return whether a file of the copy equals the file in the user's tree, apart from masked secrets."""
    original = origin_of(copy) / path
    if _are_equal(original, copy / path):
        return True
    masked = secrets.masked(path, _content(original), ignored=path in Ignored(copy))
    return bool(masked) and masked == _content(copy / path)


def _files(copy: Path) -> list[str]:
    return [path for path, _ in tree.walk(copy)]


def _import_name(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    return os.path.basename(os.path.dirname(path)) if stem in _NAMED_BY_ITS_FOLDER else stem


def _included(copy: Path, files: list[str], wanted: set[str], flags: Iterable[str]) -> set[str]:
    """Return the files in `wanted` that C or C++ code includes, or that a compiler flag includes.

    A file name in a macro counts only if an #include uses that macro. Most macros with a file name are for a file that
    the program opens when it runs.
    """
    by_name, found = _by_name(wanted), set[str]()
    macros, names = defaultdict[bytes, bytes](bytes), set[bytes]()
    lines = [os.fsencode(flag).replace(b"-include", b" ") for flag in flags]
    users = {path for path in files if path.endswith(tree.C_FAMILY)}
    while by_name and (users or lines):
        lines += (line for path in users for line in re.findall(_DIRECTIVE, _content(copy / path)))
        for line in lines:
            if definition := re.match(_DEFINITION, line):
                macros[definition[1]] += b" " + definition[2]
            else:
                names.update(re.findall(_FILE_NAME, line))
        lines = [macros.pop(name) for name in names & macros.keys()]
        users = {path for name in names for path in by_name.pop(os.fsdecode(name), ())}
        found |= users
    return found


def _leave_empty_if_embedded(copy: Path, missing: list[str]) -> None:
    """Create an empty stand-in for each missing file that Go or Rust code embeds at compile time.

    Without the file the code does not compile, and it is compiled again for every testcase.
    """
    globs = list(_embedded(copy)) if missing else []
    for path in missing:
        if any(fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*") for glob in globs):
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).touch()


def _embedded(copy: Path) -> Iterator[str]:
    """Yield the globs of Go's embed directives, and the paths of Rust's include macros."""
    for path in _files(copy):
        if pattern := _EMBEDDING.get(os.path.splitext(path)[1]):
            for glob in os.fsdecode(b" ".join(re.findall(pattern, _content(copy / path)))).split():
                yield os.path.normpath(os.path.join(os.path.dirname(path), glob.strip('"`').removeprefix("all:")))


def _copies_among(copy: Path, paths: list[str], originals: list[str]) -> set[str]:
    by_size = defaultdict(list)
    for path in originals:
        by_size[(copy / path).lstat().st_size].append(copy / path)
    by_size.pop(0, None)
    return {
        path for path in paths if any(_are_equal(copy / path, one) for one in by_size[(copy / path).lstat().st_size])
    }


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
    """Return a text file's content, or b"" for any other file. A link is not followed, since it may lead anywhere."""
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
    if (masked := secrets.masked(path, content, ignored=ignored)) != content:
        file.chmod(file.stat().st_mode | 0o200)
        file.write_bytes(masked)
