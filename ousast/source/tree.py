"""Lists the files of an audited tree, classifies them by their names, and hashes the tree's content."""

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

# A reproducer gives this pattern to `find`, so it uses only POSIX syntax. It is matched without regard to case.
BUILD_FILE = (
    r"(^|/)((gnu)?makefile(\.(am|in))?|configure(\.ac)?|cmakelists\.txt|meson\.build|[^/]*\.(mk|cmake|gradle)"
    r"|(package|tsconfig)\.json|(cargo|pyproject)\.toml|setup\.cfg|pom\.xml)$"
)

_CODE = (
    *C_FAMILY,
    *(".py", ".pyi", ".pyx", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".go", ".rs"),
    *(".java", ".kt", ".kts", ".scala", ".cs", ".rb", ".php", ".pl", ".pm", ".lua", ".swift", ".m", ".mm", ".s", ".S"),
)
_BUILD_SCRIPT = r"(^|/)(CMakeLists\.txt|meson\.build|(GNU)?[Mm]akefile(\.am|\.in)?)$"
_OTHER_SYSTEMS = r"win(32|64|ce)|msdos|os2|vms|amiga|qnx"
_OTHER_SYSTEMS_FOLDER = rf"(?i)(^|/)({_OTHER_SYSTEMS}|win(dows)?|msvc\w*|os400|plan9|bcb\d*)/"
_OTHER_SYSTEMS_WORD = (
    rf"(?i)(^|[/_.-])({_OTHER_SYSTEMS}|winnt|w32|msvc|mingw|cygwin|darwin|macosx?|osx|(free|net|open)bsd"
    r"|solaris|sunos|aix|hpux|irix|beos|haiku|zos)[/_.-]"
)
_POSSIBLE_PLATFORM = (
    r"(?i)(^|[/_.-])(win(dows)?|dos|mac|ios|bsd|android|arm(64)?|aarch64|neon|mips(64)?|powerpc|ppc(64)?|s390x?|sparc"
    r"|riscv(64)?|loongarch(64)?|x86(_64)?)[/_.-]"
)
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


def is_code(path: str) -> bool:
    """Return whether the path is named like source code in any language, even one that the index cannot parse."""
    return path.endswith(_CODE)


def is_build_file(path: str) -> bool:
    """Return whether a build tool of any language reads this file, as with a Makefile or a package's manifest."""
    return re.search(BUILD_FILE, path, re.IGNORECASE) is not None


def is_build_script(path: str) -> bool:
    """Return whether this is a build file of Make, CMake or Meson, which says what is built and installed."""
    return re.search(_BUILD_SCRIPT, path) is not None


def is_in_other_systems_folder(path: str) -> bool:
    """Return whether the path is in a folder for another system, such as win32/, which is not worth compiling."""
    return re.search(_OTHER_SYSTEMS_FOLDER, path) is not None


def names_other_system(path: str) -> bool:
    """Return whether the path names an operating system other than Linux. Such a file may still compile here."""
    return is_in_other_systems_folder(path) or re.search(_OTHER_SYSTEMS_WORD, path) is not None


def may_name_platform(path: str) -> bool:
    """Return whether the path has a word that may name a platform, such as `mac` or `arm`. This is only a weak hint."""
    return re.search(_POSSIBLE_PLATFORM, path) is not None


def is_test(path: str) -> bool:
    """Return whether the path is named like a test, an example or a benchmark.

    The source index is more accurate, since it also checks whether the product uses the file.
    """
    return re.search(_TEST, path) is not None


def is_in_test_folder(path: str) -> bool:
    """Return whether the path is in a folder named like `tests`.

    That is a surer sign of a test than `docs` would be.
    """
    return re.search(_TEST_FOLDER, path) is not None


def is_vendored(path: str) -> bool:
    return re.search(_VENDORED, path) is not None


def walk(
    root: Path | str,
    prefix: str = "",
    passed_over: dict[str, str] | None = None,
    skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each regular file and symlink with its relative path, in a fixed order. No link is followed.

    Special files and unreadable folders are added to `passed_over`, with the reason. Folders such as `.git` are skipped
    silently.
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
    """Return a file's size and times, which change whenever the file does.

    One is the ctime, which cannot be set back.
    """
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_key(root: Path, memo: Path, skips: Callable[[os.DirEntry[str]], bool] = lambda folder: False) -> str:
    """Return a hash of the tree's content. The file `memo` caches each file's hash, so only changed files are read."""
    import json  # `peek` and `search` load this module, and start faster without this import.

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
    import hashlib  # This import is late for the same reason as that of json.

    if entry.is_symlink():
        return digest("link", os.readlink(entry))
    if not os.access(entry, os.R_OK):
        return "unreadable"
    with open(entry, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
