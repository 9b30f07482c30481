"""Examples are code whose label is known for a fact. This module also tells which come from the same repository."""

import heapq
import json
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import StrEnum
from itertools import combinations
from typing import NamedTuple

from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import missing_packages
from ousast.source import access, tree
from ousast.source.caps import READ, clip
from ousast.source.repository import git
from ousast.storage import digest
from ousast.workspace import Target

_MOST_LINES = 60
_ROOTS = "git rev-list --max-parents=0 HEAD >answer"
_REMOTE = "git config --get remote.origin.url >answer"
_FILE = "file:"
_SAMPLED_FILES = 200


class Excerpt(NamedTuple):
    """An excerpt is code in the one form in which it is stored, compared and shown."""

    text: str
    line: int | None
    """The line that the question is about, counted from 0."""

    @classmethod
    def of(cls, code: str, line: int | None) -> "Excerpt":
        """Normalise line ends, trailing blanks and indentation, and cut long code to the lines around `line`."""
        lines = [clip(text.rstrip(), READ.width) for text in code.split("\n")]
        first = max(0, min((line or 0) - _MOST_LINES // 2, len(lines) - _MOST_LINES))
        window = textwrap.dedent("\n".join(lines[first : first + _MOST_LINES]))
        first += len(window) - len(window.lstrip("\n"))
        return cls(window.strip("\n"), None if line is None else line - first)

    def shown(self) -> str:
        """Return the code for a prompt. Every line gets a margin, so that no code can pass for a heading."""
        lines = enumerate(self.text.split("\n"))
        return "\n".join(f"{'>' if number == self.line else '|'} {text}".rstrip() for number, text in lines)


class Source(StrEnum):
    """A source is where a label comes from. If two sources disagree, the source listed first here wins."""

    DECISION = "decision"
    PROOF = "proof"
    IMPORT = "import"
    FIX = "fix"


class Example(NamedTuple):
    repository: str
    family: str
    flawed: bool
    source: Source
    excerpt: Excerpt
    origin: str
    """The finding, the row of a file or the changed function that gave it. Both sides of a fix share an origin."""

    @property
    def id(self) -> str:
        return digest(json.dumps([self.family, self.flawed, self.excerpt]))  # Stored ids need json's exact bytes.

    @property
    def label(self) -> str:
        return "flawed" if self.flawed else "safe"


def reconciled(examples: Iterable[Example]) -> list[Example]:
    """Keep one example for each excerpt and family in a repository, in an order that depends on content alone.

    Code that one fix left behind and a later fix had to mend counts as flawed.
    """
    by_question: dict[tuple[str, str, Excerpt], Example] = {}
    for example in sorted(examples, key=lambda example: (list(Source).index(example.source), not example.flawed)):
        by_question.setdefault((example.repository, example.family, example.excerpt), example)
    return sorted(by_question.values(), key=lambda example: (example.id, example.repository))


def has_both_labels(examples: Iterable[Example]) -> bool:
    return len({example.flawed for example in examples}) == 2


def short_name(address: str) -> str:
    """Return `api` for `API`, `acme/api` or any URL of that repository. The rest of a URL may hold a password."""
    return re.split(r"[/\\:]", address.strip().rstrip("/\\").lower())[-1].removesuffix(".git")


def marks_of(target: Target, sandbox: Sandbox) -> set[str]:
    """Return what any checkout or copy of the target would share with it: names, root commits and file hashes."""
    names, roots = {target.name, target.url or ""}, []
    if os.path.lexists(target.source / ".git") and not missing_packages("git"):
        roots = os.fsdecode(git.run(target.source, sandbox, _ROOTS)[0]).split()
        names.add(git.run(target.source, sandbox, _REMOTE)[0].decode(errors="replace"))
    return {*(f"name:{short_name(name)}" for name in names if name), *roots, *_file_marks(target)}


def identities(marks: Mapping[str, Set[str]]) -> dict[str, str]:
    """Map each name to the alphabetically first name of the same repository.

    In doubt, two names count as one repository, since that can only make an evaluation harder.
    """
    holders: dict[str, list[str]] = {}
    for name, own in marks.items():
        for mark in {f"name:{short_name(name)}", *own}:
            if not mark.startswith(_FILE):
                holders.setdefault(mark, []).append(name)
    files = {name: {mark for mark in own if mark.startswith(_FILE)} for name, own in marks.items() if own}
    copies = [[a, b] for a, b in combinations(files, 2) if _mostly_shared(files[a], files[b])]
    groups = {name: {name} for name in marks}
    for same in [*holders.values(), *copies]:
        merged = set[str]().union(*(groups[name] for name in same))
        groups |= dict.fromkeys(merged, merged)
    return {name: min(group) for name, group in groups.items()}


def _mostly_shared(ours: Set[str], theirs: Set[str]) -> bool:
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _file_marks(target: Target) -> Iterator[str]:
    """Yield hashes of a sample of the target's files. It is chosen by name, so that two copies give the same sample."""
    own = (path for path, _ in tree.walk(target.source) if not tree.is_vendored(path))
    for path in heapq.nsmallest(_SAMPLED_FILES, own, key=lambda path: digest(os.path.basename(path))):
        with suppress(access.Refused):
            if words := access.load(target.source, path).split():
                yield _FILE + digest(b" ".join(words))
