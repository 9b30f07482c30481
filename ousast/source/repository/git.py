"""Runs git on the audited repository.

A repository's config can start programs, so git runs in the sandbox and never reads the checked-out files.
"""

import hashlib
import io
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ousast.errors import CannotRun, UsageError
from ousast.sandbox.job import MEGABYTE, Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate, missing_packages
from ousast.source import tree
from ousast.source.caps import clip

MOST_BYTES = 16 * MEGABYTE

_MOST_FOR_FILES = 128 * MEGABYTE
_BLOBS_PER_JOB = 1000
_SHA1_DIGITS = 40
_GIT = (
    'git() { "$0" --no-pager -c protocol.allow=never -c core.fsmonitor=false'
    ' -c core.quotePath=false -c diff.suppressBlankEmpty=false "$@"; }; '
)
_RESOLVE = 'git rev-parse --verify "$1^{commit}" >answer'
_FORK = 'git merge-base HEAD "$1" >answer'
_LIST = 'git ls-tree -r -z --full-tree "$1" >listing && mv listing answer'
# In a partial clone, git would fail as it tried to fetch a missing blob. So the objects are read through an empty
# repository, which only reports the blob as missing.
_BLOBS = (
    "objects=$(git rev-parse --git-path objects) && unset GIT_WORK_TREE && export GIT_DIR=empty"
    ' && git init --quiet --bare --template= --object-format="$1" && shift'
    ' && export GIT_OBJECT_DIRECTORY="$objects" && printf "%s\\n" "$@" | git cat-file --batch >blobs && mv blobs answer'
)
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+-]{0,200}(?:[~^]\d{0,6}){0,8}")


def commit(repository: Path, sandbox: Sandbox, rev: str) -> str:
    """Return the hash of the commit that a user names, or raise UsageError."""
    if not _REVISION.fullmatch(rev):
        raise UsageError("Name one commit, by a hash, a tag or the like of HEAD~2.")
    found, complaint = resolve(repository, sandbox, rev)
    if not found:
        is_shallow = (git_folders(repository).shared / "shallow").exists()
        advice = " This clone is shallow: fetch that commit, or all with `git fetch --unshallow`." if is_shallow else ""
        raise UsageError(f"There is no commit `{rev}`: {complaint}.{advice}")
    return found


def fork_point(repository: Path, sandbox: Sandbox, commit: str) -> str:
    """Return the merge base of HEAD and `commit`. If git finds none, as in a shallow clone, return `commit`."""
    return run(repository, sandbox, _FORK, commit)[0].decode(errors="replace").strip() or commit


def resolve(repository: Path, sandbox: Sandbox, rev: str) -> tuple[str, str]:
    """Return the hash of a revision and git's error message. The hash is empty if there is no such commit."""
    if not os.path.lexists(repository / ".git"):
        return "", "the tree has no git repository"
    if missing_packages("git"):
        return "", "git is not installed"
    commit, complaint = run(repository, sandbox, _RESOLVE, rev)
    if not commit:
        sandbox.check()
    return commit.decode(errors="replace").strip(), complaint


def blob_ids(repository: Path, sandbox: Sandbox, commit: str) -> dict[str, str]:
    """Map the path of each file in the commit to git's id for its content."""
    entries = (entry.partition(b"\t") for entry in _whole(repository, sandbox, _LIST, commit).split(b"\0")[:-1])
    return {os.fsdecode(path): about.split()[2].decode() for about, _, path in entries}


def blobs(repository: Path, sandbox: Sandbox, ids: Sequence[str]) -> dict[str, bytes]:
    """Map each of these git blob ids to its content. The content is empty if a partial clone lacks the blob."""
    found = {}
    for start in range(0, len(ids), _BLOBS_PER_JOB):
        some = ids[start : start + _BLOBS_PER_JOB]
        stream = io.BytesIO(_whole(repository, sandbox, _BLOBS, _algorithm(some[0]), *some))
        for heading in stream:
            name, *_, size = heading.decode().split()
            found[name] = stream.read(int(size) + 1)[:-1] if size.isdecimal() else b""
    return found


def is_blob(content: bytes, blob_id: str) -> bool:
    return hashlib.new(_algorithm(blob_id), b"blob %d\0" % len(content) + content).hexdigest() == blob_id


def _algorithm(object_id: str) -> str:
    return "sha1" if len(object_id) == _SHA1_DIGITS else "sha256"


def run(repository: Path, sandbox: Sandbox, script: str, *arguments: str, most: int = MOST_BYTES) -> tuple[bytes, str]:
    """Run a shell script that calls git and writes a file named `answer`. Return that file's content and any error."""
    git, (shared, own, borrowed) = locate("git"), git_folders(repository)
    stores = {f"borrowed-{number}": folder for number, folder in enumerate(borrowed)}
    job = Job(
        ["sh", "-c", _GIT + script, git, *arguments],
        {"source": repository} | ({"history": shared} if own else {}) | stores,
        env={
            "GIT_DIR": f"history/{own}" if own else "source/.git",
            "GIT_WORK_TREE": ".",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(stores),
        },
        programs=[git],
        limits=Limits(seconds=60),
    )
    with sandbox.run(job) as result:
        complaint = result.complaint.rpartition("\n")[2]
        return result.read("answer", most) or b"", complaint and f"git failed: {clip(complaint, 200)}"


def _whole(repository: Path, sandbox: Sandbox, script: str, *arguments: str) -> bytes:
    answer, complaint = run(repository, sandbox, script, *arguments, most=_MOST_FOR_FILES)
    if (complaint and not answer) or len(answer) == _MOST_FOR_FILES:
        is_partial = any(git_folders(repository).shared.glob("objects/pack/*.promisor"))
        advice = " This clone is partial: run `git diff --stat REV` once, to fetch them." if is_partial else ""
        raise CannotRun(f"The commit's files cannot be read: {complaint or 'they are too large'}.{advice}")
    return answer


_LONGEST_POINTER = 4096
_FILES_TRIED = 200
_DEEPEST_ALTERNATE = 5
"""The longest chain of repositories that borrow each other's objects. Git itself follows no longer chain."""


class GitFolders(NamedTuple):
    shared: Path
    own: str = ""
    """The subfolder of `shared` with this work tree's own git data, or "" if `shared` is the tree's own `.git`."""
    borrowed: tuple[Path, ...] = ()
    """The object folders of other repositories that this one uses, as after `git clone --shared` or `--reference`."""


def git_folders(repository: Path) -> GitFolders:
    """Return the folders that hold the git history of a checked-out tree.

    An untrusted tree may come with a `.git` that points to any repository on the machine. So a folder outside the tree
    is included only with evidence that it belongs to this tree.
    """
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
    """Return whether the tree was checked out from `git_folder`.

    The evidence is that git's index holds the inode number of one of the tree's files. A tree that was unpacked from an
    archive cannot fake that.
    """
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
