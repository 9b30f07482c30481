"""What differs between a commit and the working tree."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, git, tree
from ousast.source.batches import parse_files
from ousast.source.facts import Function
from ousast.source.ignoring import Ignored
from ousast.source.index import Index
from ousast.source.masking import mask
from ousast.source.parsing import parse_file
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.files import in_foreign_folder, language_of, why_not_parsed
from ousast.source.polyglot.model import MODULE_CODE
from ousast.source.snapshot import copy_without_secrets
from ousast.source.store import NativeFiles
from ousast.storage import write_atomically
from ousast.workspace import Target

Span = tuple[str, int, int]
_VALUES = ("macro", "constant", "global")


class Change(NamedTuple):
    root: Path
    repository: Path
    base: str
    """The hash of the commit that the tree is compared with."""
    stored: Mapping[str, str]
    """The id of each of the base's files below the root."""
    edited: Set[Function] = frozenset()
    """The functions whose own code changed. A function that only moved has not changed."""
    affected: Set[Function] = frozenset()
    """Those, their direct callers, the callers of deleted ones, and the users of changed macros and variables."""
    macro_users: Mapping[str, Set[Function]] = {}
    """The users of each changed macro that takes arguments."""

    def touches(self, path: str) -> bool:
        """Return whether the file is not as the base has it. A folder that cannot be read may hold anything."""
        file = self.root / path
        try:
            content = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
        except OSError:
            return path.endswith("/") or path in self.stored
        forms = (content, content.replace(b"\r\n", b"\n"))  # Git may have converted the line ends.
        return path not in self.stored or not any(git.is_blob(form, self.stored[path]) for form in forms)


class _Outline(NamedTuple):
    spans: list[Span]
    values: list[Span]
    """The macros, constants and variables of C and C++."""
    cut_short: bool = False


def change_since(target: Target, sandbox: Sandbox, index: Index, rev: str) -> Change:
    """Git only reads the commit: comparing a work tree would run its filters."""
    if not (repository := target.repository):
        raise UsageError(f"{target.source} is not in a git repository, so nothing says what changed.")
    root = target.source
    base = git.fork_point(repository, sandbox, git.commit(repository, sandbox, rev))
    change = Change(root, repository, base, _blob_ids(root, repository, sandbox, base))
    stored, at_head = change.stored, _blob_ids(root, repository, sandbox, "HEAD")
    same_submodules = tuple(
        f"{path}/" for path in stored if at_head.get(path) == stored[path] and (root / path).is_dir()
    )
    ignored = Ignored(root)  # What a build generates is in no commit, and is no change either.
    indexed = {file.path for file in index.files() if not (file.refusal or file.path in ignored)}
    touched = {file for file in indexed if not file.startswith(same_submodules) and change.touches(file)}
    gone = {file for file in stored.keys() - indexed if _was_deleted(root, file)}
    wanted = sorted((touched | gone) & stored.keys())
    blobs = git.blobs(repository, sandbox, sorted({stored[file] for file in wanted}))
    before = dict(_old_texts({file: access.with_plain_line_ends(file, blobs[stored[file]]) for file in wanted}))
    moved = {text for file in gone for text in before[file]}

    functions = defaultdict(list)
    for function in index.functions():
        functions[function.file].append(function)
    edited, values, kept = set(), dict[str, bytes](), set()
    for file in touched:
        content, known = _comparable(file, access.load_for_parsing(root, file)), before.get(file, moved)
        texts = _own_texts(content, [(one.name, one.first_line, one.last_line) for one in functions[file]])
        edited |= {function for function, text in zip(functions[file], texts, strict=True) if text not in known}
        places = [] if language_of(file) else [one for one in index.places_in(file) if one.kind in _VALUES]
        value_texts = _own_texts(content, [(one.name, one.first_line, one.last_line) for one in places])
        values |= {name: text for name, text in value_texts if (name, text) not in known}
        kept |= {(file, name) for name, _ in (*texts, *value_texts)}
    deleted = {(file, name) for file, old in before.items() for name, _ in old} - kept
    callers = {caller for file, name in deleted for caller in index.callers_of_deleted(file, name)}
    callers |= {call.caller for function in edited for call in index.callers(function)}
    users = {name: set(index.users(name)) for name in values}
    return change._replace(
        edited=edited,
        affected=edited.union(callers, *users.values()),
        macro_users={name: users[name] for name, text in values.items() if f"define {name}(".encode() in text},
    )


def write_base_tree(change: Change, sandbox: Sandbox, destination: Path) -> None:
    """Write the tree as the base has it, with the untracked files that its build may need, such as a config.h."""
    copy_without_secrets(change.root, destination)
    at_head = _blob_ids(change.root, change.repository, sandbox, "HEAD")
    submodules = tuple(f"{path}/" for path in at_head if (change.root / path).is_dir())
    ignored = Ignored(change.root)
    for path, entry in tree.walk(destination):
        is_new_code = path.endswith(tree.SOURCES) and not (path.startswith(submodules) or path in ignored)
        if path not in change.stored and (path in at_head or is_new_code):
            os.unlink(entry)
    differing = [path for path in change.stored if f"{path}/" not in submodules and change.touches(path)]
    blobs = git.blobs(change.repository, sandbox, sorted({change.stored[path] for path in differing}))
    for path in differing:
        file = destination / path
        # Neither a link in the tree nor an odd name in the commit may lead a write out of the copy.
        if file.resolve() == destination.resolve() / path and ".." not in file.parts and not file.is_dir():
            with suppress(FileExistsError, NotADirectoryError):
                write_atomically(file, blobs[change.stored[path]], executable=os.access(change.root / path, os.X_OK))


def _blob_ids(root: Path, repository: Path, sandbox: Sandbox, commit: str) -> dict[str, str]:
    folder = "".join(f"{name}/" for name in root.relative_to(repository).parts)
    ids = git.blob_ids(repository, sandbox, commit)
    return {path.removeprefix(folder): blob for path, blob in ids.items() if path.startswith(folder)}


def _was_deleted(root: Path, file: str) -> bool:
    is_code = NativeFiles().holds(file) or (language_of(file) is not None and not in_foreign_folder(root, file))
    return is_code and not os.path.lexists(root / file)


def _old_texts(files: dict[str, bytes]) -> Iterator[tuple[str, set[tuple[str, bytes]]]]:
    for batch in parse_files(_outline, files.items(), lambda: None, may_stall=True):
        for file, outline in batch.items():
            content = _comparable(file, files[file])
            yield file, {*_own_texts(content, outline.spans), *_own_texts(content, outline.values)}


def _outline(file: str, content: bytes) -> _Outline:
    if language_of(file):
        routines = [] if why_not_parsed(file, content) else extract(file, content).routines
        return _Outline([(one.name, one.first_line, one.last_line) for one in routines], [])
    symbols = parse_file(file, content).symbols
    return _Outline(
        [(one.name, one.first_line, one.last_line) for one in symbols if one.kind == "function"],
        [(one.name, one.first_line, one.last_line) for one in symbols if one.kind in _VALUES],
    )


def _comparable(file: str, content: bytes) -> bytes:
    """In C and C++, neither a comment nor indentation is a change."""
    if language_of(file):
        return content
    return b"\n".join(line.strip() for line in mask(content).uncommented.split(b"\n"))


def _own_texts(content: bytes, spans: Sequence[Span]) -> list[tuple[str, bytes]]:
    """Each function's name and lines, without blank ones and without the insides of the functions within it."""
    lines = [line.rstrip() for line in content.split(b"\n")]
    texts = []
    for name, first, last in spans:
        is_module = name == MODULE_CODE
        own = set(range(1, len(lines) + 1) if is_module else range(first, last + 1))
        for other, start, end in spans if is_module or last > first else ():
            if other != MODULE_CODE and (is_module or first < start <= end <= last):
                own.difference_update(range(start + (not is_module), end + is_module))
        texts.append((name, b"\n".join(filter(None, (lines[number - 1] for number in sorted(own))))))
    return texts
