"""Decides which files git ignores. A tree without `.git` is still judged by its `.gitignore` files.

Git's index and settings are read directly. Git itself would have to run in the sandbox, since a repository's config can
start programs. That would be too slow for the `peek` command.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ousast.source import tree
from ousast.storage import digest, write_atomically
from ousast.workspace import repository_of

_ORIGIN = ".ousast-origin"
_LARGEST_TEXT = 1 << 20
_DEEPEST_INCLUDE = 3
_PLAIN_RULE = r"[A-Za-z0-9_.*/-]+"
_SETTING = r'(?im)^[ \t]*(?:\[[^\]\n]*\][ \t]*)?(excludesfile|path)[ \t]*=[ \t]*(?:"([^"\n]*)"|([^#;\n]*))'
# The layout of git's index.
_HEADER_BYTES = 12
_STAT_BYTES = 40
_EXTENDED = 0x4000
_PREFIX_COMPRESSED = 4


class _Rule(NamedTuple):
    line: str
    last_part: str
    """The part of `line` after its last slash, as a glob.

    It is a quick filter: other file names cannot match `line`.
    """
    literal: str
    """The longest piece of `last_part` without a wildcard."""


class _Scope(NamedTuple):
    """The ignore rules that apply in one folder. Folders are absolute paths that end in a slash."""

    repository: str | None
    rules: tuple[tuple[str, tuple[_Rule, ...]], ...]
    """The rules of each ignore file, with the folder that they are relative to. Later rules override earlier ones."""
    is_ignored: bool = False


class Ignored:
    """The set of paths that git ignores, relative to `root`. It caches what it reads, so do not keep one for long."""

    def __init__(self, root: Path) -> None:
        real = origin_of(root)
        self._root = os.path.join(real, "")
        self._top = os.path.join(repository_of(real) or real, "")
        self._users_excludes = _users_excludes()
        self._scope = cache(self._work_out_scope)
        self._tracked = cache(lambda repository: _tracked(Path(repository)))

    def __contains__(self, relative: object) -> bool:
        """Return whether git ignores this path. The path of a folder must end in a slash."""
        path = f"{self._root}{relative}"
        scope = self._scope(_parent(path))
        fitting = _fitting(scope, path)
        if not (scope.is_ignored or fitting) or self._is_tracked(scope, path):
            return False
        return scope.is_ignored or _excludes(fitting)

    def key(self) -> str:
        """Return a hash of the ignore rules that apply at the root, and of the list of files that git tracks."""
        scope = self._scope(self._root)
        return digest(repr(scope), *sorted(self._tracked(scope.repository) if scope.repository else ()))

    def _work_out_scope(self, folder: str) -> _Scope:
        if folder == self._top:
            scope = self._fresh_scope(folder)
        else:
            scope = self._scope(_parent(folder))
            scope = scope._replace(is_ignored=scope.is_ignored or _excludes(_fitting(scope, folder)))
            if scope.is_ignored and folder == self._root:
                # The user has named a tree that lies in an ignored folder, so the repository above is not its own.
                scope = self._fresh_scope(folder)._replace(repository=scope.repository)
            elif os.path.lexists(f"{folder}.git") and (not scope.is_ignored or self._is_tracked(scope, folder)):
                scope = self._fresh_scope(folder)
        own = _rules_in(_text_of(Path(folder, ".gitignore")))
        return scope._replace(rules=(*scope.rules, (folder, own))) if own else scope

    def _fresh_scope(self, folder: str) -> _Scope:
        is_repository = os.path.lexists(f"{folder}.git")
        files = [*self._users_excludes, *(_own_excludes(Path(folder)) if is_repository else ())]
        rules = tuple((folder, _rules_in(_text_of(file))) for file in files)
        return _Scope(folder if is_repository else None, rules)

    def _is_tracked(self, scope: _Scope, path: str) -> bool:
        if not scope.repository:
            return False
        return path.removeprefix(scope.repository).removesuffix("/") in self._tracked(scope.repository)


def origin_of(root: Path) -> Path:
    """Return the user's tree if `root` is a copy of it, or else `root`.

    A copy has no `.git`, so the original tree decides which of its files are ignored.
    """
    named = _text_of(root.parent / _ORIGIN)
    return Path(named if os.path.isabs(named) and os.path.isdir(named) else os.path.realpath(root))


def record_origin(copy: Path, source: Path) -> None:
    """Write a file beside `copy` that names the tree it was copied from. It applies to every tree in that folder."""
    write_atomically(copy.parent / _ORIGIN, str(origin_of(source)))


def _parent(path: str) -> str:
    return os.path.join(os.path.dirname(path.removesuffix("/")), "")


@lru_cache(maxsize=256)
def _rules_in(text: str) -> tuple[_Rule, ...]:
    lines = _bytewise(text).replace("\r\n", "\n").split("\n")
    return tuple(_rule(line) for line in lines if line.strip() and not line.startswith("#"))


def _bytewise(text: str) -> str:
    """Return the text with one character for each byte, because git's wildcards match bytes."""
    return os.fsencode(text).decode("ascii", "surrogateescape")


def _rule(line: str) -> _Rule:
    if line.rstrip().endswith(("/**", "/**/")):
        # Git reads both forms alike, but with the first, pathspec would match the folder itself.
        line = "/**/*".join(line.rsplit("/**", 1))
    last = line.removeprefix("!").rstrip().rstrip("/").rpartition("/")[2]
    if "\\" in last or "[:" in last or "[^" in last:  # fnmatch reads these differently from git.
        last = "*"
    pieces = last.partition("[")[0].replace("?", "*").split("*")
    return _Rule(line, last, max(pieces, key=len))


def _fitting(scope: _Scope, path: str) -> list[tuple[str, str]]:
    """Return the ignore patterns that may match the path, each with the path relative to that pattern's folder.

    For most files there are none.
    """
    name = _bytewise(os.path.basename(path.removesuffix("/")))
    return [
        (rule.line, _bytewise(path.removeprefix(folder)))
        for folder, rules in scope.rules
        for rule in rules
        if rule.literal in name and fnmatchcase(name, rule.last_part)
    ]


def _excludes(fitting: Iterable[tuple[str, str]]) -> bool:
    is_excluded = False
    for line, path in fitting:
        if _matches(line, path):
            is_excluded = not line.startswith("!")
    return is_excluded


def _matches(line: str, path: str) -> bool:
    """Return whether a rule matches the path. Most rules are plain enough to do without pathspec's slow import."""
    rule = line.removeprefix("!")
    if "**" in rule or "//" in rule or not re.fullmatch(_PLAIN_RULE, rule):
        # pathspec also matches all that lies below a matching folder, and marks that folder's slash with a group.
        matches = pattern.finditer(path) if (pattern := _compiled(line)) else ()
        return any(not match.lastgroup or match.end() == len(path) for match in matches)
    if rule.endswith("/") and not path.endswith("/"):
        return False
    globs, names = rule.strip("/").split("/"), path.removesuffix("/").split("/")
    if "/" not in rule.removesuffix("/"):
        names = names[-1:]  # Such a rule matches at any depth.
    return len(globs) == len(names) and all(map(fnmatchcase, names, globs))


@lru_cache(maxsize=4096)
def _compiled(line: str) -> re.Pattern[str] | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    with suppress(ValueError, re.error):  # Git skips a malformed line too.
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(line)
        return re.compile(regex, re.DOTALL) if regex else None
    return None


def _text_of(file: Path) -> str:
    """Return the text of a small file, or "" if the file is missing or is a pipe or a device."""
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as stream:
                return os.fsdecode(stream.read(_LARGEST_TEXT)).removeprefix("\ufeff")
    return ""


def _users_excludes() -> list[Path]:
    """Return the files that say what the user's git ignores in every repository."""
    home = Path.home()
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git")
    chosen = os.environ.get("GIT_CONFIG_GLOBAL")
    configs = [Path("/etc/gitconfig"), *([Path(chosen)] if chosen else [folder / "config", home / ".gitconfig"])]
    return [file for config in configs for file in _excludes_named_in(config)] or [folder / "ignore"]


def _own_excludes(repository: Path) -> list[Path]:
    shared = _shared_folder(repository)
    return [*(repository / file for file in _excludes_named_in(shared / "config")), shared / "info/exclude"]


def _tracked(repository: Path) -> frozenset[str]:
    """Return the paths that git tracks.

    If git's index is unreadable, return none, which only hides more from models.
    """
    folder = _own_folder(repository)
    is_sha256 = re.search(r"(?i)objectformat\s*=\s*sha256", _text_of(_shared_folder(repository) / "config"))
    with suppress(OSError, ValueError, IndexError):
        indexes = [file for file in (folder / "index", *sorted(folder.glob("sharedindex.*"))) if file.is_file()]
        return _paths_in(tuple((file, tree.stamp(file.stat())) for file in indexes), 32 if is_sha256 else 20)
    return frozenset()


def _own_folder(repository: Path) -> Path:
    """Return the repository's `.git` folder.

    If `.git` is a file, as in a submodule, return the folder that it names.
    """
    return repository / (_text_of(repository / ".git").removeprefix("gitdir:").strip() or ".git")


def _shared_folder(repository: Path) -> Path:
    folder = _own_folder(repository)
    return folder / _text_of(folder / "commondir").strip()


def _excludes_named_in(config: Path, depth: int = 0) -> Iterator[Path]:
    """Yield each `core.excludesFile` in a git config and in all that it includes, even through a false `includeIf`."""
    text = _text_of(config)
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
    return frozenset(path for file, _ in stamped_indexes for path in _entries(file.read_bytes(), hash_bytes))


def _entries(index: bytes, hash_bytes: int) -> Iterator[str]:
    """Yield each path in git's index file. Versions 2 to 4 are read, as gitformat-index(5) describes them."""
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
