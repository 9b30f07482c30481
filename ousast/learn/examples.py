"""Defines an example, which is code known to be flawed or safe, and tells which names mean the same repository."""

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
    """An excerpt is a short piece of code, normalised so that it is always stored, compared and shown the same way."""

    text: str
    line: int | None
    """The line of `text` that the model is asked about, counted from 0."""

    @classmethod
    def of(cls, code: str, line: int | None) -> "Excerpt":
        """Normalise line ends, trailing blanks and indentation, and cut long code to the lines around `line`."""
        lines = [clip(text.rstrip(), READ.width) for text in code.split("\n")]
        first = max(0, min((line or 0) - _MOST_LINES // 2, len(lines) - _MOST_LINES))
        window = textwrap.dedent("\n".join(lines[first : first + _MOST_LINES]))
        first += len(window) - len(window.lstrip("\n"))
        return cls(window.strip("\n"), None if line is None else line - first)

    def shown(self) -> str:
        """Return the code for a prompt, with `>` before the line in question and `|` before the others.

        The marks keep any line of code from passing for a heading of the prompt.
        """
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
    """The finding, file row or changed function that the example came from. It is the same before and after a fix."""

    @property
    def id(self) -> str:
        return digest(json.dumps([self.family, self.flawed, self.excerpt]))  # Stored ids need json's exact bytes.

    @property
    def label(self) -> str:
        return "flawed" if self.flawed else "safe"


def reconciled(examples: Iterable[Example]) -> list[Example]:
    """Drop duplicates, keeping one example for each repository, excerpt and kind of weakness, in a stable order.

    If labels disagree, the more trusted `Source` wins, and then "flawed". So code that one fix produced and a later fix
    had to mend counts as flawed.
    """
    by_question: dict[tuple[str, str, Excerpt], Example] = {}
    for example in sorted(examples, key=lambda example: (list(Source).index(example.source), not example.flawed)):
        by_question.setdefault((example.repository, example.family, example.excerpt), example)
    return sorted(by_question.values(), key=lambda example: (example.id, example.repository))


def has_both_labels(examples: Iterable[Example]) -> bool:
    return len({example.flawed for example in examples}) == 2


def short_name(address: str) -> str:
    """Reduce a repository's name or URL to its last part in lower case, so that `acme/API.git` becomes `api`.

    The rest of a URL is dropped because it may hold a password.
    """
    return re.split(r"[/\\:]", address.strip().rstrip("/\\").lower())[-1].removesuffix(".git")


def marks_of(target: Target, sandbox: Sandbox) -> set[str]:
    """Return signs by which a copy of the target can be recognised: its names, root commits and hashes of its files."""
    names, roots = {target.name, target.url or ""}, []
    if os.path.lexists(target.source / ".git") and not missing_packages("git"):
        roots = os.fsdecode(git.run(target.source, sandbox, _ROOTS)[0]).split()
        names.add(git.run(target.source, sandbox, _REMOTE)[0].decode(errors="replace"))
    return {*(f"name:{short_name(name)}" for name in names if name), *roots, *_file_marks(target)}


def identities(marks: Mapping[str, Set[str]]) -> dict[str, str]:
    """Map each repository's name to the alphabetically first name that means the same repository.

    `marks` holds each name's result of `marks_of`. In doubt, two names count as one repository, since that can only
    make an evaluation harder.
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
