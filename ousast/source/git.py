"""Questions to git. A repository's config can run programs, so git is a job, and never looks at the work tree."""

import hashlib
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ousast.errors import CannotRun, UsageError
from ousast.sandbox.job import MEGABYTE, Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate, missing_packages
from ousast.source.caps import clip

MOST_BYTES = 16 * MEGABYTE

_MOST_FOR_FILES = 128 * MEGABYTE
_BLOBS_PER_JOB = 1000
_SHA1_DIGITS = 40
_LONGEST_PATH = 4096
_GIT = (
    'git() { "$0" --no-pager -c protocol.allow=never -c core.fsmonitor=false'
    ' -c core.quotePath=false -c diff.suppressBlankEmpty=false "$@"; }; '
)
_RESOLVE = 'git rev-parse --verify "$1^{commit}" >answer'
_FORK = 'git merge-base HEAD "$1" >answer'
_LIST = 'git ls-tree -r -z --full-tree "$1" >listing && mv listing answer'
_BLOBS = 'printf "%s\\n" "$@" | git cat-file --batch >blobs && mv blobs answer'
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+-]{0,200}(?:[~^]\d{0,6}){0,8}")


def commit(repository: Path, sandbox: Sandbox, rev: str) -> str:
    """The hash of the commit that a user names."""
    if not _REVISION.fullmatch(rev):
        raise UsageError("Name one commit, by a hash, a tag or the like of HEAD~2.")
    found, complaint = resolve(repository, sandbox, rev)
    if not found:
        is_shallow = (_folders(repository)[0] / "shallow").exists()
        advice = " This clone is shallow: fetch that commit, or all with `git fetch --unshallow`." * is_shallow
        raise UsageError(f"There is no commit `{rev}`: {complaint}.{advice}")
    return found


def fork_point(repository: Path, sandbox: Sandbox, commit: str) -> str:
    """Where HEAD's history leaves the commit's, or the commit itself if the clone does not show that."""
    return run(repository, sandbox, _FORK, commit)[0].decode(errors="replace").strip() or commit


def resolve(repository: Path, sandbox: Sandbox, rev: str) -> tuple[str, str]:
    """The commit's hash, or else why there is none."""
    if not os.path.lexists(repository / ".git"):
        return "", "the tree has no git repository"
    if missing_packages("git"):
        return "", "git is not installed"
    commit, complaint = run(repository, sandbox, _RESOLVE, rev)
    if not commit:
        sandbox.check()
    return commit.decode(errors="replace").strip(), complaint


def blob_ids(repository: Path, sandbox: Sandbox, commit: str) -> dict[str, str]:
    """For each path in the commit."""
    entries = (entry.partition(b"\t") for entry in _whole(repository, sandbox, _LIST, commit).split(b"\0")[:-1])
    return {os.fsdecode(path): about.split()[2].decode() for about, _, path in entries}


def blobs(repository: Path, sandbox: Sandbox, ids: Sequence[str]) -> dict[str, bytes]:
    """One that a partial clone lacks is empty."""
    found = {}
    for start in range(0, len(ids), _BLOBS_PER_JOB):
        stream = io.BytesIO(_whole(repository, sandbox, _BLOBS, *ids[start : start + _BLOBS_PER_JOB]))
        for heading in stream:
            name, *_, size = heading.decode().split()
            found[name] = stream.read(int(size) + 1)[:-1] if size.isdecimal() else b""
    return found


def is_blob(content: bytes, blob_id: str) -> bool:
    algorithm = "sha1" if len(blob_id) == _SHA1_DIGITS else "sha256"
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest() == blob_id


def run(repository: Path, sandbox: Sandbox, script: str, *arguments: str, most: int = MOST_BYTES) -> tuple[bytes, str]:
    """What the script left in `answer`, and what went wrong, if anything."""
    git, (shared, own) = locate("git"), _folders(repository)
    job = Job(
        ["sh", "-c", _GIT + script, git, *arguments],
        {"source": repository} | ({"history": shared} if own else {}),
        env={"GIT_DIR": f"history/{own}" if own else "source/.git", "GIT_WORK_TREE": ".", "GIT_NO_LAZY_FETCH": "1"},
        programs=[git],
        limits=Limits(seconds=60),
    )
    with sandbox.run(job) as result:
        complaint = result.complaint.rpartition("\n")[2]
        return result.read("answer", most) or b"", complaint and f"git failed: {clip(complaint, 200)}"


def _folders(repository: Path) -> tuple[Path, str]:
    """The folder with the history and, if that is not `.git`, this work tree's part of it.

    A tree may ship a `.git` file that names any repository, so only one that claims the tree in turn is shown.
    """
    marker = repository / ".git"
    if named := _path_in(marker, "gitdir: "):
        if named.parent.name == "worktrees" and _path_in(named / "gitdir") == marker.resolve():
            return named.parent.parent, f"worktrees/{named.name}"
        if named.is_dir() and any(named.is_relative_to(above / ".git/modules") for above in repository.parents):
            return named, "."
    return marker, ""


def _path_in(file: Path, prefix: str = "") -> Path | None:
    if not os.path.isfile(file) or file.stat().st_size > _LONGEST_PATH or b"\0" in (text := file.read_bytes()):
        return None
    return Path(os.path.realpath(file.parent / os.fsdecode(text.strip()).removeprefix(prefix)))


def _whole(repository: Path, sandbox: Sandbox, script: str, *arguments: str) -> bytes:
    answer, complaint = run(repository, sandbox, script, *arguments, most=_MOST_FOR_FILES)
    if (complaint and not answer) or len(answer) == _MOST_FOR_FILES:
        raise CannotRun(f"The commit's files cannot be read: {complaint or 'they are too large'}.")
    return answer
