"""Reads a testcase's source code, to list its string literals and to spot tricks that could forge a finding."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator

from .trial import Testcase

_RIGGING = {"eval", "exec", "compile", "setattr", "delattr", "vars", "globals", "__import__", "__builtins__"}
_OFF_LIMITS = {
    *_RIGGING,
    *("open", "getattr", "subprocess", "mock", "ctypes", "builtins", "importlib", "inspect", "gc", "pty", "runpy"),
}
_SINKS = {
    *("os.system", "os.popen", "os.remove", "os.unlink", "os.open", "os.listdir", "io.open", "shutil.rmtree"),
    *("pickle.load", "pickle.loads", "pickle.Unpickler", "yaml.load", "yaml.unsafe_load", "yaml.Loader"),
    *("yaml.UnsafeLoader", "jinja2.Template", "urllib.request.urlopen", "requests.get", "sys.modules"),
    *("flask.Flask", "fastapi.FastAPI"),
}
_REWIRING = {
    *("add_url_rule", "add_api_route", "__dict__", "__globals__", "__code__", "__setattr__", "__defaults__"),
    *("__closure__", "__self__", "meta_path", "gettrace", "getprofile", "f_back", "f_globals"),
    *("f_locals", "throw", "athrow"),
}
_OWN_SETTINGS = ("os.environ", "sys.argv", "sys.path", "sys.stdin", "sys.stdout", "sys.stderr")
_LAUNCHER = "ousast_launcher"


def literals(source: bytes) -> list[str]:
    values = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    return [os.fsdecode(value) for value in values if value and isinstance(value, (str, bytes))]


def tampers(trial: Testcase) -> bool:
    """Return whether a testcase could have faked an injection.

    It could if it names a dangerous function itself, uses a private name, or changes something that it imported.
    """
    nodes = list(ast.walk(ast.parse(trial.source)))
    imported = _bindings(nodes)
    if any(_is_forbidden(name) for name in imported.values()):
        return True
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return any(_misbehaves(node, imported, node in called) for node in nodes)


def rewiring(source: bytes) -> str | None:
    """Return the first name in a testcase that could be used to fake a crash, or None.

    Such a name changes an imported object, evaluates code, or reaches into ousast's own checks. Unlike `tampers`, this
    allows dangerous functions such as `os.system`, since naming one cannot cause a crash in the target.
    """
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # The target's interpreter may be newer than this one.
        return None
    imported = _bindings(nodes)
    names = [name for name in imported.values() if _is_launcher(name) or _is_rigging(name)]
    switched_on = {target for node in nodes if _assigns_true(node) for target in ast.iter_child_nodes(node)}
    for node in nodes:
        meaning = _meaning(node, imported)
        if isinstance(node, ast.Name) and node.id in _RIGGING and node.id not in imported:
            names.append(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript)):
            is_changed = meaning and not isinstance(node.ctx, ast.Load) and not meaning.startswith(_OWN_SETTINGS)
            if (is_changed and node not in switched_on) or _is_launcher(meaning) or _is_rigging(meaning):
                names.append(meaning)
            elif isinstance(node, ast.Attribute) and node.attr in _REWIRING:
                names.append(node.attr)
    return next(iter(names), None)


def _assigns_true(node: ast.AST) -> bool:
    """Return whether this assigns True, as in `app.testing = True`.

    A testcase may set such a switch on what it imported, since that makes a framework let exceptions through.
    """
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant) and node.value.value is True


def _bindings(nodes: list[ast.AST]) -> dict[str, str]:
    """Return the dotted name behind each variable that holds something imported."""
    imported = dict(_imports(nodes))
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _meaning(node.value, imported):
            imported[node.targets[0].id] = _meaning(node.value, imported)
    return imported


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
    """Return the dotted name of the imported thing that this expression stands for, if it stands for one."""
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        base = _meaning(node.value, imported)
        return f"{base}.{node.attr}" if base and isinstance(node, ast.Attribute) else base
    if isinstance(node, ast.Call) and node.args and _meaning(node.func, imported) == "importlib.import_module":
        return str(getattr(node.args[0], "value", "a module"))
    return imported.get(node.id, "") if isinstance(node, ast.Name) else ""


def _is_forbidden(name: str) -> bool:
    parts = name.split(".")
    is_sink = any(f".{name}".endswith(f".{sink}") for sink in _SINKS) or "subprocess" in parts or "mock" in parts
    return is_sink or _is_launcher(name) or parts[0] in _OFF_LIMITS or any(map(_is_hidden, parts))


def _is_launcher(name: str) -> bool:
    parts = name.split(".")
    return parts[0] == _LAUNCHER and parts[1:2] != ["serving"]


def _is_rigging(name: str) -> bool:
    parts = name.split(".")
    return parts[0] == "builtins" or "mock" in parts or name.startswith("gc.get_")


def _is_hidden(name: str) -> bool:
    return name in _REWIRING or (name.startswith("_") and not name.endswith("__"))
