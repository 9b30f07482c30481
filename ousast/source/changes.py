"""The functions that differ between a commit and the working tree."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, git
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.parsing import parse_file
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.model import MODULE_CODE
from ousast.workspace import Target


def changed_functions(target: Target, sandbox: Sandbox, index: Index, rev: str) -> set[Function]:
    """With their direct callers. Git only reads the commit: comparing a work tree would run its filters."""
    repository = _repository(target.source)
    ids = git.blob_ids(repository, sandbox, git.commit(repository, sandbox, rev))
    folder = "".join(f"{name}/" for name in target.source.relative_to(repository).parts)
    stored = {path.removeprefix(folder): blob for path, blob in ids.items() if path.startswith(folder)}
    by_file: dict[str, list[Function]] = {}
    for function in index.functions():
        by_file.setdefault(function.file, []).append(function)
    changed = {function for file in by_file.keys() - stored.keys() for function in by_file[file]}
    edited = {
        file: content
        for file in by_file.keys() & stored.keys()
        if not git.is_blob(content := access.load_for_parsing(target.source, file), stored[file])
    }
    before = git.blobs(repository, sandbox, sorted({stored[file] for file in edited}))
    for file, content in edited.items():
        changed.update(_differing(file, before[stored[file]], content, by_file[file]))
    return changed | {call.caller for function in changed for call in index.callers(function)}


def _repository(source: Path) -> Path:
    for folder in (source, *source.parents):
        if (folder / ".git").is_dir():
            return folder
        if os.path.lexists(folder / ".git"):
            raise UsageError(
                f"{folder} is a linked work tree or a submodule, whose history is out of reach. Use a clone."
            )
    raise UsageError(f"{source} is not in a git repository, so nothing says what changed.")


def _differing(file: str, old: bytes, new: bytes, functions: list[Function]) -> Iterator[Function]:
    """Texts are compared, not lines, so a deleted line counts and a function that only moved does not."""
    if language_of(file):
        spans = [(one.name, one.first_line, one.last_line) for one in extract(file, old).routines]
    else:
        symbols = parse_file(file, old).symbols
        spans = [(one.name, one.first_line, one.last_line) for one in symbols if one.kind == "function"]
    known = set(_own_texts(old, spans))
    now = _own_texts(new, [(one.name, one.first_line, one.last_line) for one in functions])
    return (function for function, text in zip(functions, now, strict=True) if text not in known)


def _own_texts(content: bytes, spans: Sequence[tuple[str, int, int]]) -> list[tuple[str, bytes]]:
    """Each function's name and lines, without blank ones and without the insides of the functions within it."""
    lines = [line.rstrip() for line in content.split(b"\n")]
    texts = []
    for name, first, last in spans:
        is_module = name == MODULE_CODE
        own = set(range(1, len(lines) + 1) if is_module else range(first, last + 1))
        for other, start, end in spans:
            if other != MODULE_CODE and (is_module or first < start <= end <= last):
                own.difference_update(range(start + (not is_module), end + is_module))
        texts.append((name, b"\n".join(filter(None, (lines[number - 1] for number in sorted(own))))))
    return texts
