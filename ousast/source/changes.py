"""The code that differs between a commit and the working tree."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ousast.sandbox.local import Sandbox
from ousast.source import access, tree
from ousast.source.base_tree import BaseTree
from ousast.source.facts import Function, last_component
from ousast.source.index import Index
from ousast.source.polyglot.files import in_foreign_folder, language_of
from ousast.source.polyglot.imports import ImportLayout
from ousast.source.versions import VALUE_KINDS, FileVersion, Outline, parsed_versions
from ousast.workspace import Target


class Change(NamedTuple):
    base: BaseTree
    lines: Mapping[str, Set[int]]
    """The changed lines of each source file that differs. It has none if only its comments do."""
    edited: Set[Function]
    """The functions whose own code changed. A function that only moved has not changed."""
    users: Mapping[str, Set[Function]]
    """The functions that use each changed macro, constant or variable."""
    affected: Set[Function]
    """All of those, the direct callers of the edited ones, and the callers of deleted ones."""

    def touches(self, path: str) -> bool:
        return bool(self.lines[path]) if path in self.lines else self.base.differs(path)


def change_since(target: Target, sandbox: Sandbox, index: Index, rev: str) -> Change:
    root, base = target.source, BaseTree(target, sandbox, rev)
    indexed = {file.path for file in index.files() if not file.refusal}
    touched = set(filter(base.differs, indexed))
    gone = {file for file in base.blob_ids.keys() - indexed if _was_deleted(root, file)}
    stored = base.contents((touched | gone) & base.blob_ids.keys(), sandbox)
    before = dict(parsed_versions({file: access.with_plain_line_ends(file, stored[file]) for file in stored}))
    # A new file may hold what a deleted one held.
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
    is_code = file.endswith(tree.C_FAMILY) or (language_of(file) is not None and not in_foreign_folder(root, file))
    return is_code and not os.path.lexists(root / file)


def _version_now(root: Path, file: str, functions: list[Function], index: Index) -> FileVersion:
    outline = Outline(
        [(one.name, one.first_line, one.last_line) for one in functions],
        [(one.name, one.first_line, one.last_line) for one in index.places_in(file) if one.kind in VALUE_KINDS],
    )
    return FileVersion.of(file, access.load_for_parsing(root, file), outline)


def _users(home: str, name: str, index: Index, files: Set[str], text_of: Callable[[str], str]) -> Iterator[Function]:
    """Yield the functions that use a value which the file `home` defines."""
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
