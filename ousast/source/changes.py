"""The functions that differ between a commit and the working tree."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, git
from ousast.source.batches import parse_files
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.parsing import parse_file
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.files import in_foreign_folder, language_of, why_not_parsed
from ousast.source.polyglot.model import MODULE_CODE
from ousast.source.store import NativeFiles
from ousast.workspace import Target

Span = tuple[str, int, int]


class _Outline(NamedTuple):
    spans: list[Span]
    cut_short: bool = False


def changed_functions(target: Target, sandbox: Sandbox, index: Index, rev: str) -> set[Function]:
    """With their direct callers, and those of deleted ones. A function that only moved has not changed.

    Git only reads the commit: comparing a work tree would run its filters.
    """
    root, repository = target.source, _repository(target.source)
    commit = git.fork_point(repository, sandbox, git.commit(repository, sandbox, rev))
    folder = "".join(f"{name}/" for name in root.relative_to(repository).parts)
    ids = git.blob_ids(repository, sandbox, commit)
    stored = {path.removeprefix(folder): blob for path, blob in ids.items() if path.startswith(folder)}
    functions = defaultdict(list)
    for function in index.functions():
        functions[function.file].append(function)
    now = {file.path: access.load_for_parsing(root, file.path) for file in index.files() if not file.refusal}
    edited = {file for file, content in now.items() if file not in stored or not git.is_blob(content, stored[file])}
    gone = {file for file in stored.keys() - now.keys() if _was_deleted(root, file)}
    wanted = sorted((edited | gone) & stored.keys())
    blobs = git.blobs(repository, sandbox, sorted({stored[file] for file in wanted}))
    before = dict(_old_texts({file: blobs[stored[file]] for file in wanted}))
    moved = {text for file in gone for text in before[file]}
    changed = set()
    for file in edited:
        texts = _own_texts(now[file], [(one.name, one.first_line, one.last_line) for one in functions[file]])
        known = before.get(file, moved)
        changed |= {function for function, text in zip(functions[file], texts, strict=True) if text not in known}
    kept = {(file, one.name) for file in edited for one in functions[file]}
    deleted = {(file, name) for file, old in before.items() for name, _ in old} - kept
    bereft = {caller for file, name in deleted for caller in index.callers_of_deleted(file, name)}
    return changed | bereft | {call.caller for function in changed for call in index.callers(function)}


def _repository(source: Path) -> Path:
    for folder in (source, *source.parents):
        if os.path.lexists(folder / ".git"):
            return folder
    raise UsageError(f"{source} is not in a git repository, so nothing says what changed.")


def _was_deleted(root: Path, file: str) -> bool:
    is_code = NativeFiles().holds(file) or (language_of(file) is not None and not in_foreign_folder(root, file))
    return is_code and not os.path.lexists(root / file)


def _old_texts(files: dict[str, bytes]) -> Iterator[tuple[str, set[tuple[str, bytes]]]]:
    for batch in parse_files(_outline, files.items(), lambda: None, may_stall=True):
        yield from ((file, set(_own_texts(files[file], outline.spans))) for file, outline in batch.items())


def _outline(file: str, content: bytes) -> _Outline:
    if language_of(file):
        routines = [] if why_not_parsed(file, content) else extract(file, content).routines
        return _Outline([(one.name, one.first_line, one.last_line) for one in routines])
    symbols = parse_file(file, content).symbols
    return _Outline([(one.name, one.first_line, one.last_line) for one in symbols if one.kind == "function"])


def _own_texts(content: bytes, spans: Sequence[Span]) -> list[tuple[str, bytes]]:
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
