"""Which names and checkouts are the same repository. In doubt they are, since that can only make a test harder."""

import heapq
import os
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from itertools import combinations

from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import missing_packages
from ousast.source import access, git, tree
from ousast.storage import digest
from ousast.workspace import Target

_ROOTS = "git rev-list --max-parents=0 HEAD >answer"
_REMOTE = "git config --get remote.origin.url >answer"
_FILE = "file:"
_SAMPLED_FILES = 200


def short_name(address: str) -> str:
    """`api`, from `API`, `acme/api` or any URL of it. The rest of a URL may hold a password."""
    return re.split(r"[/\\:]", address.strip().rstrip("/\\").lower())[-1].removesuffix(".git")


def marks_of(target: Target, sandbox: Sandbox) -> set[str]:
    """What another checkout or copy of the target would have in common with it."""
    names, roots = {target.name, target.url or ""}, []
    if os.path.lexists(target.source / ".git") and not missing_packages("git"):
        roots = os.fsdecode(git.run(target.source, sandbox, _ROOTS)[0]).split()
        names.add(git.run(target.source, sandbox, _REMOTE)[0].decode(errors="replace"))
    return {*(f"name:{short_name(name)}" for name in names if name), *roots, *_file_marks(target)}


def identities(marks: Mapping[str, Set[str]]) -> dict[str, str]:
    """For each name, the first in the alphabet of those that mean the same repository."""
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
    """Files are sampled by their names, so that two copies give the same sample."""
    own = (path for path, _ in tree.walk(target.source) if not tree.is_vendored(path))
    for path in heapq.nsmallest(_SAMPLED_FILES, own, key=lambda path: digest(os.path.basename(path))):
        with suppress(access.Refused):
            if words := access.load(target.source, path).split():
                yield _FILE + digest(b" ".join(words))
