"""What a testcase's own text shows: the values that it gives, and whether it plays fair."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator

from .trial import Trial

_OFF_LIMITS = {
    *("eval", "exec", "compile", "open", "setattr", "delattr", "getattr", "vars", "globals", "__import__"),
    *("subprocess", "mock", "ctypes", "builtins", "importlib", "inspect", "gc", "pty", "runpy"),
}
_SINKS = {
    *("os.system", "os.popen", "os.remove", "os.unlink", "os.open", "os.listdir", "io.open", "shutil.rmtree"),
    *("pickle.load", "pickle.loads", "pickle.Unpickler", "yaml.load", "yaml.unsafe_load", "yaml.Loader"),
    *("yaml.UnsafeLoader", "jinja2.Template", "urllib.request.urlopen", "requests.get", "sys.modules"),
    *("flask.Flask", "fastapi.FastAPI"),
}
_REWIRING = {"add_url_rule", "add_api_route", "__dict__", "__globals__", "__code__", "__setattr__", "__defaults__"}


def literals(source: bytes) -> list[str]:
    values = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    return [os.fsdecode(value) for value in values if value and isinstance(value, (str, bytes))]


def tampers(trial: Trial) -> bool:
    """It names a sink, reaches for something private, or changes what it imported."""
    nodes = list(ast.walk(ast.parse(trial.source)))
    imported = dict(_imports(nodes))
    if any(_is_forbidden(name) for name in imported.values()):
        return True
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _meaning(node.value, imported):
            imported[node.targets[0].id] = _meaning(node.value, imported)
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return any(_misbehaves(node, imported, node in called) for node in nodes)


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (root, root)
                yield alias.name, alias.name
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)


def _misbehaves(node: ast.AST, imported: dict[str, str], is_called: bool) -> bool:
    if isinstance(node, ast.Name):
        # Opening a file of its own is how a testcase prepares its input.
        return node.id in _OFF_LIMITS and node.id not in imported and not (node.id == "open" and is_called)
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return False
    meaning = _meaning(node, imported)
    if not isinstance(node.ctx, ast.Load):
        return bool(meaning) and not meaning.startswith("os.environ")
    return _is_forbidden(meaning) or (isinstance(node, ast.Attribute) and _is_hidden(node.attr))


def _meaning(node: ast.AST, imported: dict[str, str]) -> str:
    """The dotted name of something that was imported, or else nothing."""
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        base = _meaning(node.value, imported)
        return f"{base}.{node.attr}" if base and isinstance(node, ast.Attribute) else base
    return imported.get(node.id, "") if isinstance(node, ast.Name) else ""


def _is_forbidden(name: str) -> bool:
    parts = name.split(".")
    is_sink = any(f".{name}".endswith(f".{sink}") for sink in _SINKS) or "subprocess" in parts or "mock" in parts
    is_launcher = parts[0] == __package__ and parts[1:2] != ["serving"]
    return is_sink or is_launcher or parts[0] in _OFF_LIMITS or any(map(_is_hidden, parts))


def _is_hidden(name: str) -> bool:
    return name in _REWIRING or (name.startswith("_") and not name.endswith("__"))
