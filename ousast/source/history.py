"""The functions that past security fixes touched. A repository's config can run programs, so git is a job."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ousast.sandbox.job import MEGABYTE, Job, Limits
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate, missing_packages
from ousast.source.caps import clip, show
from ousast.source.masking import mask
from ousast.source.memo import remembered
from ousast.source.outline import outline
from ousast.source.store import INDEXED
from ousast.workspace import Target

_MOST_COMMITS = 20_000
_MOST_BYTES = 16 * MEGABYTE
_MOST_FUNCTIONS = 20
"""A commit that touches more is a sweep, and says nothing about any one of them."""
_SUBJECT_WIDTH = 72
_SAYS_SECURITY = (
    r"CVE-[0-9]|GHSA-|security|vulnerab|(over|under)[- ]?(flow|run|read)|out[- ]of[- ]bound|\bOOB\b|off[- ]by[- ]one"
    r"|use[- ]after[- ]free|\bUAF\b|double[- ]free|memory corruption|null[- ](pointer[- ]|ptr[- ])?deref"
    r"|segfault|segmentation fault|\b[AM]San\b|(address|memory) ?sanitizer|oss-fuzz|denial of service"
)
_GIT = (
    'git() { "$0" --git-dir=source/.git --no-pager -c protocol.allow=never -c core.fsmonitor=false'
    ' -c core.quotePath=false -c diff.suppressBlankEmpty=false "$@"; }; '
)
_HEAD = "git rev-parse --verify HEAD >answer"
# With the whole file as context, a patch holds the text in which to find the functions as they were then.
_PATCHES = (
    f"git rev-list --no-merges --max-count={_MOST_COMMITS} HEAD | git log --stdin --no-walk=unsorted"
    ' --no-show-signature --no-notes --no-color --abbrev=10 --format="commit %h %s" -i -E --grep="$SAYS_SECURITY"'
    " --patch --unified=1000000 --diff-filter=M --no-renames --no-ext-diff --no-textconv --no-prefix"
    f' -- "$@" | head -c {_MOST_BYTES} >answer'
)
_FILE_PATCH = re.compile(rb"(?m)^\+\+\+ ([^\t\n]+)\t?\n@@.*\n((?>(?:[-+ \\].*\n)*))")


class Fix(NamedTuple):
    commit: str
    """Its short hash and subject."""
    file: str
    function: str


class History(NamedTuple):
    fixes: list[Fix]
    """The newest first."""
    gap: str = ""
    """Why some or all may be missing."""


def past_fixes(target: Target, sandbox: Sandbox) -> History:
    if not os.path.lexists(target.source / ".git"):
        return History([], "the tree has no git repository")
    if missing_packages("git"):
        return History([], "git is not installed")
    head, complaint = _git(target, sandbox, _HEAD)
    if not head:
        sandbox.check()
        return History([], complaint)
    fixes, gap = remembered(target.folder / "fixes.json", head.hex(), lambda: _read_history(target, sandbox))
    return History([Fix(*fix) for fix in fixes], gap)


def _read_history(target: Target, sandbox: Sandbox) -> History:
    log, gap = _git(target, sandbox, _PATCHES)
    fixes: list[Fix] = []
    for commit in re.split(rb"(?m)^commit ", log)[1:]:
        title = show(commit.partition(b"\n")[0], _SUBJECT_WIDTH)
        patches = _FILE_PATCH.findall(commit)
        touched = [Fix(title, os.fsdecode(file), name) for file, patch in patches for name in _touched(patch)]
        if len(touched) <= _MOST_FUNCTIONS:
            fixes += dict.fromkeys(touched)
    return History(fixes, "only the newest fixes were read" if len(log) == _MOST_BYTES else gap)


def _touched(patch: bytes) -> Iterator[str]:
    lines: list[bytes] = []
    added, removed_before = set(), set()
    for line in patch.split(b"\n"):
        if line.startswith((b" ", b"+")):
            lines.append(line[1:] + b"\n")
        if line.startswith(b"+"):
            added.add(len(lines))
        elif line.startswith(b"-"):
            removed_before.add(len(lines) + 1)
    source, starts = b"".join(lines), [0, *accumulate(map(len, lines))]
    for found in outline(source, mask(source)):
        span = range(bisect_right(starts, found.start), bisect_right(starts, found.end - 1) + 1)
        if found.kind == "function" and not (added.isdisjoint(span) and removed_before.isdisjoint(span[1:])):
            yield found.name


def _git(target: Target, sandbox: Sandbox, script: str) -> tuple[bytes, str]:
    """What the script left in `answer`, and what went wrong, if anything."""
    git = locate("git")
    job = Job(
        ["sh", "-c", _GIT + script, git, *(f"*{ending}" for ending in INDEXED)],
        {"source": target.source},
        env={"SAYS_SECURITY": _SAYS_SECURITY, "GIT_NO_LAZY_FETCH": "1"},
        programs=[git],
        limits=Limits(seconds=60),
    )
    with sandbox.run(job) as result:
        complaint = result.complaint.rpartition("\n")[2]
        return result.read("answer", _MOST_BYTES) or b"", complaint and f"git failed: {clip(complaint, 200)}"
