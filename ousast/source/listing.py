"""All the facts as plain data, which depends on nothing but the tree's content."""

from collections import defaultdict
from pathlib import Path

from ousast.source import tree
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.polyglot.files import language_of


def listing(root: Path, index: Index) -> dict[str, object]:
    with index.c.unchanging():
        files, functions, sinks = index.files(), index.functions(), index.c.sinks()
        calls: dict[Function, list[dict[str, object]]] = defaultdict(list)
        for call in index.all_calls():
            calls[call.caller].append({"callee": call.callee, "line": call.line})
    not_parsed = {file.path: file.refusal for file in files if file.refusal}
    indexed = {file.path for file in files}
    for path, entry in tree.walk(root, passed_over=not_parsed):
        if entry.is_symlink():
            not_parsed[path] = "is a symbolic link"
        elif path not in indexed:
            not_parsed[path] = "is installed or built" if language_of(path) else "is in no known language"
    return {
        "files": [
            {"path": file.path, "test": file.test, "vendored": file.vendored, "cut_short": file.cut_short}
            for file in files
            if not file.refusal
        ],
        "not_parsed": [{"path": path, "reason": reason} for path, reason in sorted(not_parsed.items())],
        "functions": [
            function._asdict()
            | {"calls": calls[function], "sinks": [sink._asdict() for sink in sinks.get(function, [])]}
            for function in functions
        ],
    }


WholeSurvey = Index  # TEMPORARY
