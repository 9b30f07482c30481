"""Generates Python scripts that send harmless injection strings to one function or one web route of the target."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from .serving import is_servable

_FACTORIES = ("create_app", "make_app", "build_app", "get_app")
_DATABASE = 'sqlite3.connect(":memory:")'
_FILLERS = {
    r"\b(db|conn|connection|database)\b": _DATABASE,
    r"\b(cur|cursor)\b": f"{_DATABASE}.cursor()",
    r"\b(int|float|count|limit|size|port|timeout)\b": "1",
    r"\bbool\b": "False",
    r"\b(dict|mapping|options|context|config|settings)\b": "{}",
    r" .*\bpath\b": 'pathlib.Path("sample")',
    r"\b(list|sequence|iterable)\b": '["sample"]',
}
_TEXT = r"\b(str|bytes|any|anystr|object|_empty|pathlike)\b"
_MOST_PARAMETERS = 8
# A fix may refuse the input with any exception, but one that forgets an import must not pass for a refusal.
_HANDLERS = "except NameError:\n    raise\nexcept Exception as error:\n    print(repr(error))\n"


def module_name(tree: str, file: str) -> str:
    """Return the dotted module name of a file, relative to the deepest folder in `sys.path` that holds it."""
    path = os.path.splitext(tree + file)[0]
    root = max((folder for folder in sys.path if path.startswith(folder + os.sep)), key=len)
    return re.sub(r"\.__init__$", "", path[len(root) + 1 :].replace(os.sep, "."))


def testcases(module: str, entry_point: dict[str, Any]) -> Iterator[str]:
    try:
        if entry_point["requests"]:
            calls = list(_requests(module, entry_point["requests"]))
        else:
            module = _public_home(module, entry_point["name"][0])
            calls = list(_calls(module, entry_point["name"], entry_point["markers"]))
    except Exception:  # It is no attribute of its module, or it has no signature.
        return
    for call in calls:
        helpers = [name for name in ("asyncio", "pathlib", "sqlite3") if f"{name}." in call]
        imports = "".join(f"import {name}\n" for name in (*helpers, module))
        if entry_point["requests"]:
            imports += f"from {__package__}.serving import request\n"
        yield f"{imports}\ntry:\n    {call}\n{_HANDLERS}"


def _public_home(module: str, name: str) -> str:
    """Return the outermost package that offers this name, since the module that defines it may be private."""
    parts = module.split(".")
    homes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next(home for home in homes if getattr(sys.modules[home], name, None) is getattr(sys.modules[module], name))


def _requests(module: str, requests: list[list[str]]) -> Iterator[str]:
    offered = vars(sys.modules[module])
    apps = {name: value for name, value in offered.items() if is_servable(value)}
    for name in apps or [f"{name}()" for name in _FACTORIES if name in offered]:
        prefix = getattr(apps.get(name), "url_prefix", None) or getattr(apps.get(name), "prefix", "")
        for method, url, *body in requests:
            yield f"request({module}.{name}, {', '.join(map(repr, [method, prefix.rstrip('/') + url, *body]))})"


def _calls(module: str, name: list[str], markers: list[str]) -> Iterator[str]:
    first, spelled = getattr(sys.modules[module], name[0]), f"{module}.{name[0]}"
    if name[1:] in ([], ["__init__"]):
        yield from (_driven(first, f"{spelled}({one})") for one in _marked(_parameters(first), markers))
        return
    method = getattr(first, name[1])
    if isinstance(inspect.getattr_static(first, name[1]), (staticmethod, classmethod)):
        yield from (_driven(method, f"{spelled}.{name[1]}({one})") for one in _marked(_parameters(method), markers))
        return
    making, calling = _parameters(first), _parameters(method)[1:]
    pairs = [(_arguments(making, {}), one) for one in _marked(calling, markers)]
    pairs += [(one, _arguments(calling, {})) for one in _marked(making, markers)]
    yield from (_driven(method, f"{spelled}({made}).{name[1]}({called})") for made, called in pairs)


def _parameters(function: Any) -> list[inspect.Parameter]:
    return [one for one in inspect.signature(function).parameters.values() if one.kind is not one.VAR_KEYWORD]


def _marked(parameters: list[inspect.Parameter], markers: list[str]) -> Iterator[str]:
    """Yield argument lists as source code. Each passes one of the injection strings `markers` to one text parameter."""
    for parameter in parameters[:_MOST_PARAMETERS]:
        hint = str(parameter.annotation).lower()
        if re.search(_TEXT, hint) and not isinstance(parameter.default, (bool, int, float)):
            for marker in markers:
                value = repr(marker.encode() if "bytes" in hint or marker.endswith("\n.") else marker)
                yield _arguments(parameters, {parameter.name: f"[{value}]" if _filler(parameter)[0] == "[" else value})


def _arguments(parameters: list[inspect.Parameter], chosen: dict[str, str]) -> str:
    needed = (one for one in parameters if one.name in chosen or one.default is one.empty)
    by_position = any(one.kind in (one.POSITIONAL_ONLY, one.VAR_POSITIONAL) for one in parameters)
    return ", ".join(
        (f"{one.name}=" if one.kind is one.KEYWORD_ONLY or not by_position else "") + chosen.get(one.name, _filler(one))
        for one in needed
    )


def _filler(parameter: inspect.Parameter) -> str:
    described = f"{parameter.name} {parameter.annotation}".lower()
    return next((value for pattern, value in _FILLERS.items() if re.search(pattern, described)), '"sample"')


def _driven(function: Any, call: str) -> str:
    if inspect.iscoroutinefunction(function):
        return f"asyncio.run({call})"
    return f"next({call})" if inspect.isgeneratorfunction(function) else call
