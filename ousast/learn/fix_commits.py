"""Makes examples from a fix commit. Each function that the commit mends is flawed before it, and safe after it."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.findings.decisions import code_of
from ousast.learn.examples import Example, Excerpt, Source
from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.facts import bare_name
from ousast.source.index import Index
from ousast.source.privacy import secrets
from ousast.source.repository import git, history
from ousast.storage import write_atomically
from ousast.text import harmless
from ousast.weaknesses import UNSPECIFIED, family_named_in
from ousast.workspace import Target, Workspace

MOST_FUNCTIONS = 3
"""A commit that changes more functions than this gives no examples, as nobody can tell which held the flaw."""

_WHOLE_FILES = 'git diff-tree -r -p --unified=1000000 --diff-filter=M --no-prefix "$1^" "$1" >answer'
_SAYS_SECURITY = rf"{history.SAYS_SECURITY}|injection|traversal|\b(XSS|SSRF|RCE)\b|open redirect|prototype pollution"
_SECURITY_COMMITS = (
    'git log --no-merges --no-show-signature --max-count=500 --abbrev=10 --format="%h %s" -i -E --grep="$1" >answer'
)
_FILE_DIFF = re.compile(rb"(?ms)^\+\+\+ ([^\t\n]+)\t?\n@@[^\n]*\n(.*?)(?=^diff --git |\Z)")
_LEFT_OUT = {"before": b"+", "after": b"-"}


class Commit(NamedTuple):
    hash: str
    subject: str


class _Mended(NamedTuple):
    file: str
    function: str
    before: Excerpt
    after: Excerpt


def commit_named(target: Target, sandbox: Sandbox, rev: str) -> Commit:
    return _commit(history.patch(target, sandbox, rev).partition("\n")[0].removeprefix("commit "))


def security_commits(target: Target, sandbox: Sandbox) -> tuple[list[Commit], str]:
    """Return the newest commits whose messages speak of security, and git's complaint if it had any."""
    titles, complaint = git.run(target.source, sandbox, _SECURITY_COMMITS, _SAYS_SECURITY)
    return [_commit(harmless(title)) for title in titles.decode(errors="replace").split("\n") if title], complaint


def from_fix(
    target: Target, sandbox: Sandbox, commit: Commit, family: str | None = None, function: str | None = None
) -> list[Example]:
    """Return two examples for each function that the commit changes: flawed before it, and safe after it.

    Raise UsageError if it changes no function or too many.
    """
    changed = _mended(git.run(target.source, sandbox, _WHOLE_FILES, commit.hash)[0])
    mended = [change for change in changed if function in (None, change.function, bare_name(change.function))]
    if not mended:
        which = f"no function named `{function}`" if function else "no function outside tests"
        raise UsageError(f"Commit {commit.hash} changes {which}.")
    if len(mended) > MOST_FUNCTIONS:
        raise UsageError(
            f"Commit {commit.hash} changes {len(mended)} functions, so it says little about any one of them."
            " Name the flawed one with --function."
        )
    family = family or family_named_in(commit.subject) or UNSPECIFIED
    return [
        Example(target.name, family, flawed, Source.FIX, excerpt, harmless(f"{change.file} {change.function}"))
        for change in mended
        for flawed, excerpt in ((True, change.before), (False, change.after))
    ]


def _commit(title: str) -> Commit:
    short_hash, _, subject = title.partition(" ")
    return Commit(short_hash, subject)


def _mended(diff: bytes) -> list[_Mended]:
    """Return each function that a diff changes, with its code before and after. The diff must quote whole files.

    Both versions are written to disk and indexed, so that this works for every language that the index reads.
    """
    files = {os.fsdecode(path): rows.split(b"\n") for path, rows in _FILE_DIFF.findall(diff)}
    files = {file: rows for file, rows in files.items() if not (tree.is_test(file) or secrets.is_secret(file))}
    with TemporaryDirectory(prefix="ousast-fix-") as folder:
        sides = Target(Workspace(Path(folder)), "sides", Path(folder, "tree"))
        sides.source.mkdir()
        for number, (file, rows) in enumerate(files.items()):
            for side, left_out in _LEFT_OUT.items():
                kept = (row[1:] for row in rows if not row.startswith((left_out, b"\\")))
                write_atomically(sides.source / _copy(number, side, file), b"\n".join(kept))
        with closing(Index(sides)) as index:
            index.refresh()
            return [change for at, file in enumerate(files) for change in _in_file(sides, index, at, file, files[file])]


def _copy(number: int, side: str, file: str) -> str:
    """Return the temporary path for a file's version before or after a commit.

    Only the file's base name is used, since a commit can name any path.
    """
    return f"{number}/{side}/copy-{os.path.basename(file)}"


def _in_file(sides: Target, index: Index, number: int, file: str, rows: list[bytes]) -> list[_Mended]:
    old_file, new_file = (_copy(number, side, file) for side in _LEFT_OUT)
    old_lines, new_lines = access.lines(sides.source, old_file), access.lines(sides.source, new_file)
    mended = {}
    for old_line, new_line in _places_of_changes(rows):
        old, new = index.function_at(old_file, old_line), index.function_at(new_file, new_line)
        if old and new and old.name == new.name and old not in mended and old_lines and new_lines:
            before = Excerpt.of(code_of(old_lines, old), old_line - old.first_line)
            after = Excerpt.of(code_of(new_lines, new), new_line - new.first_line)
            if before.text.split() != after.text.split():
                mended[old] = _Mended(file, old.name, before, after)
    return list(mended.values())


def _places_of_changes(rows: list[bytes]) -> Iterator[tuple[int, int]]:
    """For each change in a diff, yield the line to point at before the commit, and its counterpart after the commit.

    If lines were only added or removed, their neighbours are yielded. Pointing at an added check would tell the model
    that this is the safe version.
    """
    old = new = 1
    for is_change, stretch in groupby((row[:1] for row in rows if row[:1] != b"\\"), lambda sign: sign in (b"+", b"-")):
        signs = list(stretch)
        old_end, new_end = old + len(signs) - signs.count(b"+"), new + len(signs) - signs.count(b"-")
        if is_change and old_end > old and new_end > new:
            yield old_end - 1, new_end - 1
        elif is_change:
            yield from ((old_end, new_end), (old - 1, new - 1))
        old, new = old_end, new_end
