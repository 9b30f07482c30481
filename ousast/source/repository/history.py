"""Reads a repository's history: its past security fixes, and the patch of any commit."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.formats import remembered
from ousast.sandbox.job import MEGABYTE
from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.c.masking import mask, string_value
from ousast.source.c.outline import outline
from ousast.source.caps import READ, Page, clip, show
from ousast.source.polyglot.files import endings, why_not_parsed
from ousast.source.privacy import secrets
from ousast.source.repository import git
from ousast.source.repository.ignoring import Ignored
from ousast.storage import digest
from ousast.workspace import Target

_MOST_COMMITS = 20_000
_MOST_FUNCTIONS = 20
"""A commit that changes more functions than this is taken for a broad clean-up, and does not count as a fix."""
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
_SAYS_SECURITY_OUTSIDE_C = (
    rf"{SAYS_SECURITY}|(command|shell|SQL|code|template|header) injection|(path|directory) traversal"
    r"|\b(XSS|SSRF|XXE|RCE)\b|prototype pollution|\bpanic|out[- ]of[- ]range|nil[- ](pointer|deref)"
    r"|NullPointerException|data race"
)
_PLAIN = "--no-show-signature --no-notes --no-color --abbrev=10 --no-renames --no-ext-diff --no-textconv --no-prefix"
_PATCH = (
    f'git --literal-pathspecs log --no-walk {_PLAIN} --format="commit %h %s" --patch --unified={_CONTEXT_LINES}'
    f' --diff-merges=first-parent --submodule=short "$@" | head -c {_LARGEST_PATCH} >answer'
)
# With the whole file as context, a patch shows the functions as they were at that commit.
_PATCHES = (
    "says_security=$1; shift; "
    f"git rev-list --no-merges --max-count={_MOST_COMMITS} HEAD | git log --stdin --no-walk=unsorted"
    f' {_PLAIN} --format="commit %h %s" -i -E --grep="$says_security" --patch --unified=1000000 --diff-filter=M'
    f' -- "$@" | head -c {git.MOST_BYTES} >answer'
)
_FILE_PATCH = re.compile(rb"(?m)^\+\+\+ ([^\t\n]+)\t?\n@@.*\n((?>(?:[-+ \\].*\n)*))")

_Span = tuple[str, int, int]
"""The name, the first line and the last line of a function."""


class Fix(NamedTuple):
    commit: str
    """The commit's short hash and the first line of its message."""
    file: str
    function: str
    diff: str
    """The change to the function, cut short if it is long. It is empty if the file holds a secret."""


class History(NamedTuple):
    fixes: list[Fix]
    """The fixes, newest first."""
    gap: str = ""
    """The reason why some or all of the repository's fixes may be missing from `fixes`, or ""."""


def past_fixes(target: Target, sandbox: Sandbox, *, in_c: bool = True) -> History:
    return fixes_in(target.source, target.folder / "fixes.json", sandbox, in_c=in_c)


def fixes_in(repository: Path, memo: Path, sandbox: Sandbox, *, in_c: bool = True) -> History:
    """Return the past security fixes in a repository: in C and C++ if `in_c`, and otherwise in the other languages."""
    memo = memo if in_c else memo.with_suffix(".outside-c.json")
    head, complaint = git.resolve(repository, sandbox, "HEAD")
    if not head:
        return History([], complaint)
    rows, gap = remembered(memo, digest(head, *Fix._fields), lambda: _read_history(repository, sandbox, in_c))
    ignored = Ignored(repository)
    return History([_without_secrets(Fix(*row), ignored) for row in rows], gap)


def _without_secrets(fix: Fix, ignored: Ignored) -> Fix:
    diff = "" if fix.file in ignored else os.fsdecode(secrets.masked(fix.file, os.fsencode(fix.diff)))
    return fix._replace(commit=secrets.redact(fix.commit), diff=diff)


def patch(target: Target, sandbox: Sandbox, rev: str, path: str | None = None) -> str:
    """Return the subject and the diff of one commit, or of one file or folder in it. Secret files are left out."""
    if path and not (path.isprintable() and len(path) <= _LONGEST_PATH):
        raise UsageError("Name one commit, and perhaps a path in the tree.")
    commit = git.commit(target.source, sandbox, rev)
    memo = target.folder / "patches" / f"{digest(commit, path or '')}.json"
    text = remembered(memo, f"diff of {commit}", lambda: _read_patch(target.source, sandbox, commit, path))
    return _shown(target.source, os.fsencode(text))


def show_patch(target: Target, sandbox: Sandbox, rev: str, path: str | None, start: str | None) -> str:
    """Return as much of a commit's patch as fits in one answer to an agent, from the line `start` on."""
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
    """Return a patch without the files that are secret today. A file may have become secret since the commit."""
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
    """Decode a file name from git's output, where a name with odd characters is written as a C string."""
    return os.fsdecode(string_value(name) if name.startswith(b'"') else name)


def _is_secret(repository: Path, file: str, diff: bytes) -> bool:
    """Return whether a file's diff may hold a secret, and so must not be shown.

    A diff of the middle of a private key does not look like a key, so the file's current content is checked too.
    """
    with suppress(access.Refused):
        diff += access.load_for_parsing(repository, file)
    return secrets.is_secret(file) or bool(access.why_secret(file, diff))


def _read_history(repository: Path, sandbox: Sandbox, in_c: bool) -> History:
    words, file_endings = (SAYS_SECURITY, tree.C_FAMILY) if in_c else (_SAYS_SECURITY_OUTSIDE_C, tuple(endings()))
    log, gap = git.run(repository, sandbox, _PATCHES, words, *(f"*{ending}" for ending in file_endings))
    commits = re.split(rb"(?m)^commit ", log)[1:]
    patches = [
        (number, _unquoted(path), whole)
        for number, commit in enumerate(commits)
        for path, whole in _FILE_PATCH.findall(commit)
    ]
    sources = [(file, _patched_file(whole)) for _, file, whole in patches]
    spans = [_spans_in_c(source) for _, source in sources] if in_c else _spans_outside_c(sources)
    touched: list[dict[tuple[str, str], Fix]] = [{} for _ in commits]
    for (number, file, whole), functions in zip(patches, spans, strict=True):
        title = show(commits[number].partition(b"\n")[0], _SUBJECT_WIDTH)
        is_secret = secrets.is_secret(file) or secrets.holds_private_key(whole)
        for name, diff in _touched(whole, functions):
            touched[number][file, name] = Fix(title, file, name, "" if is_secret else diff)
    fixes = [fix for of_commit in touched if len(of_commit) <= _MOST_FUNCTIONS for fix in of_commit.values()]
    return History(fixes, "only the newest fixes were read" if len(log) == git.MOST_BYTES else gap)


def _patched_file(whole: bytes) -> bytes:
    """Return a file's content after a change, given a diff that includes every line of the file."""
    return b"".join(row[1:] + b"\n" for row in whole.split(b"\n") if row.startswith((b" ", b"+")))


def _spans_in_c(source: bytes) -> list[_Span]:
    starts = [0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]
    return [
        (found.name, bisect_right(starts, found.start), bisect_right(starts, found.end - 1))
        for found in outline(source, mask(source))
        if found.kind == "function"
    ]


def _spans_outside_c(sources: Sequence[tuple[str, bytes]]) -> list[list[_Span]]:
    """Return the name and line range of the functions in each file.

    Parsers can hang, so they run in worker processes.
    """
    from ousast.source.batches import parse_files  # Showing a patch and ranking C need no parser.
    from ousast.source.polyglot.extraction import extract

    # The number tells apart the versions of one file.
    names = [f"{number}{os.path.splitext(file)[1]}" for number, (file, _) in enumerate(sources)]
    wanted = ((name, one[1]) for name, one in zip(names, sources, strict=True) if not why_not_parsed(*one))
    spans = {
        name: [(one.name, one.first_line, one.last_line) for one in module.routines[1:]]
        for batch in parse_files(extract, wanted, lambda: None, may_stall=True)
        for name, module in batch.items()
    }
    return [spans.get(name, []) for name in names]


def _touched(whole: bytes, functions: Sequence[_Span]) -> Iterator[tuple[str, str]]:
    """Yield the name and the diff of each changed function. `whole` is a diff that includes every line of the file."""
    rows = whole.split(b"\n")
    kept = [number for number, row in enumerate(rows) if row.startswith((b" ", b"+"))]
    for name, first, last in functions:
        if last <= len(kept) and (diff := _near_changes(rows[kept[first - 1] : kept[last - 1] + 1])):
            yield name, diff


def _near_changes(rows: list[bytes]) -> str:
    changed = (number for number, row in enumerate(rows) if row.startswith((b"+", b"-")))
    near = {number + step for number in changed for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    stretches = groupby(enumerate(rows), lambda pair: pair[0] in near)
    hunks = ([b"@@", *(row for _, row in stretch)] for is_near, stretch in stretches if is_near)
    lines = [show(row.rstrip(), _LINE_WIDTH) for hunk in hunks for row in hunk]
    if len(lines) > _LONGEST_DIFF:
        lines[_LONGEST_DIFF:] = ["[cut]"]
    return "\n".join(lines)
