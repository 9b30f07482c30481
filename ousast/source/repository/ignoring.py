"""Decides which files git ignores. A tree without `.git` is still judged by its `.gitignore` files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ousast.source.repository import git_files
from ousast.storage import digest, write_atomically
from ousast.workspace import repository_of

_ORIGIN = ".ousast-origin"


class _Rule(NamedTuple):
    line: str
    last_part: str
    """A glob for the last part of a path. It matches at least the names that the whole line matches."""
    literal: str
    """The longest piece of `last_part` without a wildcard."""


class _Scope(NamedTuple):
    """The ignore rules that apply in one folder. Folders are absolute paths that end in a slash."""

    repository: str | None
    rules: tuple[tuple[str, tuple[_Rule, ...]], ...]
    """The rules of each ignore file, with the folder that they are relative to.

    A later rule overrides an earlier one.
    """
    is_ignored: bool = False


class Ignored:
    """The set of relative paths that git ignores under a root. It caches what it reads, so make one for each task."""

    def __init__(self, root: Path) -> None:
        real = origin_of(root)
        self._root = os.path.join(real, "")
        self._top = os.path.join(repository_of(real) or real, "")
        self._users_excludes = git_files.users_excludes()
        self._scope = cache(self._work_out_scope)
        self._tracked = cache(lambda repository: git_files.tracked(Path(repository)))

    def __contains__(self, relative: object) -> bool:
        """Return whether git ignores this path. The path of a folder must end in a slash."""
        path = f"{self._root}{relative}"
        scope = self._scope(_parent(path))
        fitting = _fitting(scope, path)
        if not (scope.is_ignored or fitting) or self._is_tracked(scope, path):
            return False
        return scope.is_ignored or _excludes(fitting)

    def key(self) -> str:
        """Return a key that changes with the outer ignore rules and with the list of tracked files."""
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
        own = _rules_in(git_files.text_of(Path(folder, ".gitignore")))
        return scope._replace(rules=(*scope.rules, (folder, own))) if own else scope

    def _fresh_scope(self, folder: str) -> _Scope:
        is_repository = os.path.lexists(f"{folder}.git")
        files = [*self._users_excludes, *(git_files.own_excludes(Path(folder)) if is_repository else ())]
        rules = tuple((folder, _rules_in(git_files.text_of(file))) for file in files)
        return _Scope(folder if is_repository else None, rules)

    def _is_tracked(self, scope: _Scope, path: str) -> bool:
        if not scope.repository:
            return False
        return path.removeprefix(scope.repository).removesuffix("/") in self._tracked(scope.repository)


def origin_of(root: Path) -> Path:
    """Return the user's own tree, if `root` is a copy of it. A copy has no `.git`, so it is judged by that tree."""
    named = git_files.text_of(root.parent / _ORIGIN)
    return Path(named if os.path.isabs(named) and os.path.isdir(named) else os.path.realpath(root))


def record_origin(copy: Path, source: Path) -> None:
    """Write down, beside a copy, which tree it came from. The note also covers a built tree in the same folder."""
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
    """Return the ignore lines that may match, each with the path relative to that line's folder.

    For most files there are none. That avoids loading pathspec, which takes longer than a whole `peek`.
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
        # pathspec also matches all that lies below a matching folder, and marks that folder's slash with a group.
        matches = pattern.finditer(path) if (pattern := _compiled(line)) else ()
        if any(not match.lastgroup or match.end() == len(path) for match in matches):
            is_excluded = not line.startswith("!")
    return is_excluded


@lru_cache(maxsize=4096)
def _compiled(line: str) -> re.Pattern[str] | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    with suppress(ValueError, re.error):  # Git skips a malformed line too.
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(line)
        return re.compile(regex, re.DOTALL) if regex else None
    return None
