"""Finds the code that differs between a commit and the working tree, for `--since`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.diffs.versions import VALUE_KINDS, FileVersion, Outline, parsed_versions
from ousast.source.facts import Function, last_component
from ousast.source.index import Index
from ousast.source.polyglot.files import in_foreign_folder, language_of
from ousast.source.polyglot.imports import ImportLayout
from ousast.source.privacy.snapshot import copy_without_secrets
from ousast.source.repository import git
from ousast.source.repository.ignoring import Ignored
from ousast.storage import write_atomically
from ousast.workspace import Target


class BaseTree:
    """The files of the commit that the working tree is compared with. Git only reads them, and runs no filter."""

    def __init__(self, target: Target, sandbox: Sandbox, rev: str) -> None:
        if not (repository := target.repository):
            raise UsageError(f"{target.source} is not in a git repository, so nothing says what changed.")
        self._root, self._repository = target.source, repository
        self.commit = git.fork_point(repository, sandbox, git.commit(repository, sandbox, rev))
        self.blob_ids = self._blob_ids(sandbox, self.commit)
        self._at_head = self._blob_ids(sandbox, "HEAD")
        self._submodules = tuple(f"{path}/" for path in self._at_head if (self._root / path).is_dir())
        unmoved = (one for one in self._submodules if self.blob_ids.get(one[:-1]) == self._at_head[one[:-1]])
        self._unmoved_submodules = tuple(unmoved)
        self._ignored = Ignored(self._root)

    def differs(self, path: str) -> bool:
        """Return whether a file of the working tree differs from the base. A file that git ignores never differs."""
        if f"{path}/".startswith(self._unmoved_submodules) or path in self._ignored:
            return False
        file = self._root / path
        try:
            content = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
        except OSError:
            return path.endswith("/") or path in self.blob_ids  # A folder that cannot be read may hold anything.
        forms = (content, content.replace(b"\r\n", b"\n"))  # Git may have converted the line ends.
        return path not in self.blob_ids or not any(git.is_blob(form, self.blob_ids[path]) for form in forms)

    def differing(self) -> list[str]:
        """Return the tracked files that were edited, added or deleted."""
        return sorted(filter(self.differs, self.blob_ids.keys() | self._at_head.keys()))

    def contents(self, paths: Collection[str], sandbox: Sandbox) -> dict[str, bytes]:
        blobs = git.blobs(self._repository, sandbox, sorted({self.blob_ids[path] for path in paths}))
        return {path: blobs[self.blob_ids[path]] for path in paths}

    def write(self, destination: Path, sandbox: Sandbox) -> None:
        """Write a copy of the base, with the untracked files that its build may need, such as a config.h."""
        copy_without_secrets(self._root, destination)
        for path, entry in tree.walk(destination):
            is_new_code = path.endswith(tree.SOURCES) and not (
                path.startswith(self._submodules) or path in self._ignored
            )
            if path not in self.blob_ids and (path in self._at_head or is_new_code):
                os.unlink(entry)
        edited = [path for path in self.differing() if path in self.blob_ids and f"{path}/" not in self._submodules]
        for path, content in self.contents(edited, sandbox).items():
            file = destination / path
            # Neither a link in the tree nor an odd name in the commit may lead a write out of the copy.
            if file.resolve() == destination.resolve() / path and ".." not in file.parts and not file.is_dir():
                with suppress(FileExistsError, NotADirectoryError):
                    write_atomically(file, content, executable=os.access(self._root / path, os.X_OK))

    def _blob_ids(self, sandbox: Sandbox, commit: str) -> dict[str, str]:
        folder = "".join(f"{name}/" for name in self._root.relative_to(self._repository).parts)
        ids = git.blob_ids(self._repository, sandbox, commit)
        return {path.removeprefix(folder): blob for path, blob in ids.items() if path.startswith(folder)}


class Change(NamedTuple):
    base: BaseTree
    lines: Mapping[str, Set[int]]
    """The changed lines of each source file that differs. The set is empty if only comments changed."""
    edited: Set[Function]
    """The functions whose own code changed. A function that only moved has not changed."""
    users: Mapping[str, Set[Function]]
    """The functions that use each changed macro, constant or variable."""
    affected: Set[Function]
    """The edited functions and their direct callers, the users of changed values, and callers of deleted functions."""

    def touches(self, path: str) -> bool:
        return bool(self.lines[path]) if path in self.lines else self.base.differs(path)


def change_since(target: Target, sandbox: Sandbox, index: Index, rev: str) -> Change:
    root, base = target.source, BaseTree(target, sandbox, rev)
    indexed = {file.path for file in index.files() if not file.refusal}
    touched = set(filter(base.differs, indexed))
    gone = {file for file in base.blob_ids.keys() - indexed if _was_deleted(root, file)}
    stored = base.contents((touched | gone) & base.blob_ids.keys(), sandbox)
    before = dict(parsed_versions({file: access.with_plain_line_ends(file, stored[file]) for file in stored}))
    # A new file is compared with the deleted ones, since their functions may only have moved.
    moved = FileVersion([], [text for file in gone for text in before[file].functions], [])

    text_of = cache(lambda file: "\n".join(access.own_lines(root, file)))
    functions = defaultdict(list)
    for function in index.functions():
        functions[function.file].append(function)
    lines, edited, users = {}, set[Function](), defaultdict[str, set[Function]](set)
    deleted = {(file, name) for file, old in before.items() for name, _ in old.functions}
    for file in touched:
        old, new = before.get(file, moved), _version_now(root, file, functions[file], index)
        lines[file] = new.lines_changed_from(old)
        known = set(old.functions)
        edited |= {function for function, text in zip(functions[file], new.functions, strict=True) if text not in known}
        deleted -= {(file, name) for name, _ in new.functions}
        for name in {name for name, _ in set(new.values) ^ set(old.values)} if file in before else ():
            users[name].update(_users(file, name, index, indexed, text_of))
    callers = {caller for file, name in deleted for caller in index.callers_of_deleted(file, name)}
    callers |= {call.caller for function in edited for call in index.callers(function)}
    return Change(base, lines, edited, dict(users), edited.union(callers, *users.values()))


def _was_deleted(root: Path, file: str) -> bool:
    was_indexed = file.endswith(tree.C_FAMILY) or (language_of(file) is not None and not in_foreign_folder(root, file))
    return was_indexed and not os.path.lexists(root / file)


def _version_now(root: Path, file: str, functions: list[Function], index: Index) -> FileVersion:
    outline = Outline(
        [(one.name, one.first_line, one.last_line) for one in functions],
        [(one.name, one.first_line, one.last_line) for one in index.places_in(file) if one.kind in VALUE_KINDS],
    )
    return FileVersion.of(file, access.load_for_parsing(root, file), outline)


def _users(home: str, name: str, index: Index, files: Set[str], text_of: Callable[[str], str]) -> Iterator[Function]:
    """Yield the functions that use a macro, constant or variable which the file `home` defines."""
    if not language_of(home):
        yield from index.c.users(name)
        return
    word = re.compile(rf"(?<![\w$]){re.escape(last_component(name))}(?![\w$])")
    module = os.path.basename(ImportLayout.key(home))
    for file in filter(language_of, files):
        text = text_of(file)
        # A file elsewhere must name the module in order to use its value.
        if word.search(text) and (os.path.dirname(file) == os.path.dirname(home) or module in text):
            numbers = (number for number, line in enumerate(text.split("\n"), 1) if word.search(line))
            yield from filter(None, (index.function_at(file, number) for number in numbers))
