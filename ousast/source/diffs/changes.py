"""Finds the code that differs between a commit and the working tree, for `--since`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.batches import parse_files
from ousast.source.c.masking import mask
from ousast.source.c.parsing import parse_file
from ousast.source.facts import Function, Place, last_component
from ousast.source.index import Index
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.files import in_foreign_folder, language_of, why_not_parsed
from ousast.source.polyglot.imports import ImportLayout
from ousast.source.polyglot.model import MODULE_CODE
from ousast.source.privacy.snapshot import copy_without_secrets
from ousast.source.repository import git
from ousast.source.repository.ignoring import Ignored
from ousast.storage import write_atomically
from ousast.workspace import Target


class BaseTree:
    """The files of the "base", which is the commit that the working tree is compared with.

    They are read without a checkout, so git runs none of the repository's filter programs.
    """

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
        """Return whether a file of the working tree differs from the base commit. If git ignores it, return False."""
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
        """Write the base commit's files to `destination`, with untracked files that a build may need, as config.h."""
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
    """The functions whose own code changed. A function that was only moved is not included."""
    users: Mapping[str, Set[Function]]
    """The functions that use each changed macro, constant or variable."""
    affected: Set[Function]
    """The functions that the change may affect.

    They are the edited functions, their direct callers, the functions in `users`, and callers of deleted functions.
    """

    def touches(self, path: str) -> bool:
        return bool(self.lines[path]) if path in self.lines else self.base.differs(path)


def change_since(target: Target, sandbox: Sandbox, index: Index, rev: str) -> Change:
    root, base = target.source, BaseTree(target, sandbox, rev)
    indexed = {file.path for file in index.files() if not file.refusal}
    touched = set(filter(base.differs, indexed))
    gone = {file for file in base.blob_ids.keys() - indexed if _was_deleted(root, file)}
    stored = base.contents((touched | gone) & base.blob_ids.keys(), sandbox)
    before = dict(_parsed_versions({file: access.with_plain_line_ends(file, stored[file]) for file in stored}))
    # A new file is compared with the deleted ones, since their functions may only have moved.
    moved = _Version([], [text for file in gone for text in before[file].functions], [])

    text_of = cache(lambda file: "\n".join(access.own_lines(root, file)))
    functions = defaultdict(list)
    for function in sorted(index.functions(), key=lambda one: one.first_line):  # This is the order of `places_in`.
        functions[function.file].append(function)
    lines, edited, users = {}, set[Function](), defaultdict[str, set[Function]](set)
    deleted = {(file, name) for file, old in before.items() for name, _ in old.functions}
    for file in touched:
        old = before.get(file, moved)
        new = _Version.of(file, access.load_for_parsing(root, file), index.places_in(file))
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


class _Version(NamedTuple):
    """One version of a source file, without comments, so that comparing two versions shows only changes to code."""

    lines: list[bytes]
    functions: list[tuple[str, bytes]]
    """The name and the code of each function."""
    values: list[tuple[str, bytes]]
    """The name and the code of each macro, constant and variable that is defined outside functions."""

    @classmethod
    def of(cls, file: str, content: bytes, places: Sequence[Place]) -> "_Version":
        """Make a version from a file's content, blanking comment lines. C and C++ lose all comments and indentation."""
        if language := language_of(file):
            mark = b"#" if language in ("python", "ruby") else b"//"
            lines = [b"" if line.lstrip().startswith(mark) else line.rstrip() for line in content.split(b"\n")]
        else:
            lines = [line.strip() for line in mask(content).uncommented.split(b"\n")]
        functions = [place for place in places if place.kind == "function"]
        values = [place for place in places if place.kind in ("macro", "constant", "global")]
        return cls(lines, _own_texts(lines, functions), _own_texts(lines, values))

    def lines_changed_from(self, old: "_Version") -> set[int]:
        """Return the numbers of the lines that are new or changed, and of those that follow a deleted one."""
        numbers = [number for number, line in enumerate(self.lines, 1) if line]
        matcher = SequenceMatcher(None, list(filter(None, old.lines)), list(filter(None, self.lines)))
        edits = ((first, end) for tag, _, _, first, end in matcher.get_opcodes() if tag != "equal")
        return {number for first, end in edits for number in numbers[first : max(end, first + 1)] or [len(self.lines)]}


class _Outline(NamedTuple):
    places: list[Place]
    cut_short: bool = False


def _parsed_versions(contents: Mapping[str, bytes]) -> Iterator[tuple[str, _Version]]:
    """Yield each file with its parsed version. A parser can hang, so it runs in a worker process."""
    for batch in parse_files(_outline, contents.items(), lambda: None, may_stall=True):
        yield from ((file, _Version.of(file, contents[file], outline.places)) for file, outline in batch.items())


def _outline(file: str, content: bytes) -> _Outline:
    if not language_of(file):
        symbols = parse_file(file, content).symbols
        return _Outline([Place(one.name, one.kind, file, one.first_line, one.last_line) for one in symbols])
    return _Outline([] if why_not_parsed(file, content) else extract(file, content).places(file))


def _own_texts(lines: Sequence[bytes], places: Sequence[Place]) -> list[tuple[str, bytes]]:
    """Return each definition's name and code, without blank lines and without the definitions within it."""
    texts = []
    for name, _, _, first, last in places:
        if name == MODULE_CODE:
            own = set(range(1, len(lines) + 1))
            inner = [range(one.first_line, one.last_line + 1) for one in places if one.name != MODULE_CODE]
        else:
            own = set(range(first, last + 1))
            # An inner function's first and last line may also hold code of the outer one.
            others = [one for one in places if one.name != MODULE_CODE] if last > first else []
            inner = [range(start + 1, end) for _, _, _, start, end in others if first < start <= end <= last]
        texts.append((name, b"\n".join(filter(None, (lines[number - 1] for number in sorted(own.difference(*inner)))))))
    return texts
