"""Past security fixes, and the patch of any commit."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.formats import remembered
from ousast.sandbox.job import MEGABYTE
from ousast.sandbox.local import Sandbox
from ousast.source import access, git, secrets, tree
from ousast.source.caps import READ, Page, clip, show
from ousast.source.ignoring import Ignored
from ousast.source.masking import mask, string_value
from ousast.source.outline import outline
from ousast.storage import digest
from ousast.workspace import Target

_MOST_COMMITS = 20_000
_MOST_FUNCTIONS = 20
"""A commit that touches more is a sweep, and says nothing about any one of them."""
_SUBJECT_WIDTH = 72
_LINE_WIDTH = 240
_LONGEST_PATH = 4096
_LARGEST_PATCH = MEGABYTE
_CONTEXT_LINES = 3
_LONGEST_DIFF = 40
_CUT = "[cut; the rest has start={}]"
SAYS_SECURITY = (
    r"CVE-[0-9]|GHSA-|security|vulnerab|(over|under)[- ]?(flow|run|read)|out[- ]of[- ]bound|\bOOB\b|off[- ]by[- ]one"
    r"|use[- ]after[- ]free|\bUAF\b|double[- ]free|memory corruption|null[- ](pointer[- ]|ptr[- ])?deref"
    r"|segfault|segmentation fault|\b[AM]San\b|(address|memory) ?sanitizer|oss-fuzz|denial of service"
)
_PLAIN = "--no-show-signature --no-notes --no-color --abbrev=10 --no-renames --no-ext-diff --no-textconv --no-prefix"
_PATCH = (
    f'git --literal-pathspecs log --no-walk {_PLAIN} --format="commit %h %s" --patch --unified={_CONTEXT_LINES}'
    f' --diff-merges=first-parent --submodule=short "$@" | head -c {_LARGEST_PATCH} >answer'
)
# With the whole file as context, a patch holds the text in which to find the functions as they were then.
_PATCHES = (
    "says_security=$1; shift; "
    f"git rev-list --no-merges --max-count={_MOST_COMMITS} HEAD | git log --stdin --no-walk=unsorted"
    f' {_PLAIN} --format="commit %h %s" -i -E --grep="$says_security" --patch --unified=1000000 --diff-filter=M'
    f' -- "$@" | head -c {git.MOST_BYTES} >answer'
)
_FILE_PATCH = re.compile(rb"(?m)^\+\+\+ ([^\t\n]+)\t?\n@@.*\n((?>(?:[-+ \\].*\n)*))")


class Fix(NamedTuple):
    commit: str
    """Its short hash and subject."""
    file: str
    function: str
    diff: str
    """What changed in that function, cut short if it is long. Empty if the file holds a secret."""


class History(NamedTuple):
    fixes: list[Fix]
    """The newest first."""
    gap: str = ""
    """Why some or all may be missing."""


def past_fixes(target: Target, sandbox: Sandbox) -> History:
    return fixes_in(target.source, target.folder / "fixes.json", sandbox)


def fixes_in(repository: Path, memo: Path, sandbox: Sandbox) -> History:
    head, complaint = git.resolve(repository, sandbox, "HEAD")
    if not head:
        return History([], complaint)
    rows, gap = remembered(memo, digest(head, *Fix._fields), lambda: _read_history(repository, sandbox))
    ignored = Ignored(repository)
    return History([_without_secrets(Fix(*row), ignored) for row in rows], gap)


def _without_secrets(fix: Fix, ignored: Ignored) -> Fix:
    diff = "" if fix.file in ignored else os.fsdecode(secrets.masked(fix.file, os.fsencode(fix.diff)))
    return fix._replace(commit=secrets.redact(fix.commit), diff=diff)


def patch(target: Target, sandbox: Sandbox, rev: str, path: str | None = None) -> str:
    """The subject and the diff of one commit, or of one file or folder in it. Secret files are left out."""
    if path and not (path.isprintable() and len(path) <= _LONGEST_PATH):
        raise UsageError("Name one commit, and perhaps a path in the tree.")
    commit = git.commit(target.source, sandbox, rev)
    memo = target.folder / "patches" / f"{digest(commit, path or '')}.json"
    text = remembered(memo, f"diff of {commit}", lambda: _read_patch(target.source, sandbox, commit, path))
    return _shown(target.source, os.fsencode(text))


def show_patch(target: Target, sandbox: Sandbox, rev: str, path: str | None, start: str | None) -> str:
    lines = patch(target, sandbox, rev, path).split("\n")
    start = start or "1"
    first = int(start) if start.isdecimal() and len(start) < 10 else 0
    if not 1 <= first <= len(lines):
        raise UsageError(f"`start` must be a line of the patch, from 1 to {len(lines)}.")
    page = Page(READ, _CUT.format(len(lines)))
    for number, line in enumerate(lines[first - 1 :], first):
        if not page.add(clip(line.rstrip("\r"), READ.width)):
            return page.text(_CUT.format(number))
    return page.text()


def _read_patch(repository: Path, sandbox: Sandbox, commit: str, path: str | None) -> str:
    text, complaint = git.run(repository, sandbox, _PATCH, commit, "--", *filter(None, [path]))
    if not text:
        raise UsageError(f"Commit {commit[:10]} cannot be shown: {complaint or 'it does not change that path'}.")
    return os.fsdecode(text)


def _shown(repository: Path, text: bytes) -> str:
    """Leave out what is secret today, which a file may have become since the commit was read."""
    subject, *files = re.split(rb"(?m)^(?=diff --git )", text)
    lines, ignored = [os.fsencode(secrets.redact(os.fsdecode(subject.strip())))], Ignored(repository)
    for diff in files:
        # With no renames and no prefixes, the heading names one file twice.
        names = diff.partition(b"\n")[0].removeprefix(b"diff --git ")
        file = _unquoted(names[: len(names) // 2])
        if file in ignored or _is_secret(repository, file, diff):
            lines.append(b"[a file that may hold secrets is left out]")
        else:
            lines += secrets.masked(file, diff).splitlines()
    if len(text) == _LARGEST_PATCH:
        lines.append(b"[the patch is too long; name a path for the rest]")
    return "\n".join(show(line, _LINE_WIDTH) for line in lines)


def _unquoted(name: bytes) -> str:
    """Git writes a name with odd characters as a C string."""
    return os.fsdecode(string_value(name) if name.startswith(b'"') else name)


def _is_secret(repository: Path, file: str, diff: bytes) -> bool:
    """A change in the middle of a key shows no marker, so today's file is asked too."""
    with suppress(access.Refused):
        diff += access.load_for_parsing(repository, file)
    return secrets.is_secret(file) or bool(access.why_secret(file, diff))


def _read_history(repository: Path, sandbox: Sandbox) -> History:
    log, gap = git.run(repository, sandbox, _PATCHES, SAYS_SECURITY, *(f"*{ending}" for ending in tree.C_FAMILY))
    fixes: list[Fix] = []
    for commit in re.split(rb"(?m)^commit ", log)[1:]:
        title = show(commit.partition(b"\n")[0], _SUBJECT_WIDTH)
        touched = {
            (file, name): Fix(
                title, file, name, "" if secrets.is_secret(file) or secrets.holds_private_key(whole) else diff
            )
            for path, whole in _FILE_PATCH.findall(commit)
            for file in [_unquoted(path)]
            for name, diff in _touched(whole)
        }
        if len(touched) <= _MOST_FUNCTIONS:
            fixes += touched.values()
    return History(fixes, "only the newest fixes were read" if len(log) == git.MOST_BYTES else gap)


def _touched(whole: bytes) -> Iterator[tuple[str, str]]:
    """The name and the diff of each function that a patch with the whole file as context changes."""
    rows = whole.split(b"\n")
    kept = [number for number, row in enumerate(rows) if row.startswith((b" ", b"+"))]
    lines = [rows[number][1:] + b"\n" for number in kept]
    source, starts = b"".join(lines), [0, *accumulate(map(len, lines))]
    for found in outline(source, mask(source)):
        first, last = (kept[bisect_right(starts, offset) - 1] for offset in (found.start, found.end - 1))
        if found.kind == "function" and (diff := _near_changes(rows[first : last + 1])):
            yield found.name, diff


def _near_changes(rows: list[bytes]) -> str:
    changed = (number for number, row in enumerate(rows) if row.startswith((b"+", b"-")))
    near = {number + step for number in changed for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    stretches = groupby(enumerate(rows), lambda pair: pair[0] in near)
    hunks = ([b"@@", *(row for _, row in stretch)] for is_near, stretch in stretches if is_near)
    lines = [show(row.rstrip(), _LINE_WIDTH) for hunk in hunks for row in hunk]
    return "\n".join(lines[:_LONGEST_DIFF] + ["[cut]"] * (len(lines) > _LONGEST_DIFF))
