"""Which folders hold a work tree's history.

A tree may ship a `.git` that points to any repository on the machine. So a folder outside the tree is shown to git
only with evidence that it belongs to this tree.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ousast.source import tree

_LONGEST_POINTER = 4096
_FILES_TRIED = 200
_DEEPEST_ALTERNATE = 5
"""Git follows no longer chain."""


class GitFolders(NamedTuple):
    shared: Path
    own: str = ""
    """This work tree's part of `shared`. It is empty if `shared` is the tree's own `.git`."""
    borrowed: tuple[Path, ...] = ()
    """The object stores of other repositories, as after `git clone --shared` or `--reference`."""


def git_folders(repository: Path) -> GitFolders:
    shared, own = _history(repository)
    borrowed = tuple(dict.fromkeys(_alternates(shared / "objects", _DEEPEST_ALTERNATE)))
    return GitFolders(shared, own, borrowed if borrowed and _has_checked_out(shared / own, repository) else ())


def _history(repository: Path) -> tuple[Path, str]:
    marker = repository / ".git"
    for named in _paths_in(marker, repository, "gitdir: ")[:1]:
        if named.parent.name == "worktrees":
            if _paths_in(named / "gitdir", named) == [marker.resolve()]:
                return named.parent.parent, f"worktrees/{named.name}"
        elif named.is_dir():
            is_submodule = any(named.is_relative_to(above / ".git/modules") for above in repository.parents)
            if is_submodule or _has_checked_out(named, repository):
                return named, "."
    return marker, ""


def _has_checked_out(git_folder: Path, repository: Path) -> bool:
    """Whether git's index records the inode of one of the tree's files, which no archive can arrange."""
    with suppress(OSError):
        index = (git_folder / "index").read_bytes() if (git_folder / "index").is_file() else b""
        inodes = (entry.stat(follow_symlinks=False).st_ino for _, entry in islice(tree.walk(repository), _FILES_TRIED))
        # In each entry of the index, the low half of the inode's number is followed by the mode.
        return any(struct.pack(">II", one % 2**32, mode) in index for one in inodes for mode in (0o100644, 0o100755))
    return False


def _alternates(objects: Path, depth: int) -> Iterator[Path]:
    for other in _paths_in(objects / "info/alternates", objects) if depth else ():
        if os.path.isdir(other / "pack"):
            yield other
            yield from _alternates(other, depth - 1)


def _paths_in(file: Path, base: Path, prefix: str = "") -> list[Path]:
    if not os.path.isfile(file) or file.stat().st_size > _LONGEST_POINTER or b"\0" in (text := file.read_bytes()):
        return []
    lines = (os.fsdecode(line.strip()).removeprefix(prefix) for line in text.splitlines())
    return [Path(os.path.realpath(base / line)) for line in dict.fromkeys(lines) if line]
