"""Wraps the dangerous calls that raise no audit event. Each library is wrapped as it is imported."""

from __future__ import annotations

import os
import sys

from . import MARKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any, Protocol

    class Watcher(Protocol):
        def see(self, kind: str, text: object) -> None: ...

        def note_spelling(self, tidied: object, spelled: object) -> None: ...

        def climbs(self, path: object) -> bool: ...


_STATEMENTS = ("execute", "executemany", "executescript")


def wrap_libraries(watch: Watcher) -> None:
    for name in ("normpath", "realpath"):
        setattr(os.path, name, _noting_spellings(watch, getattr(os.path, name)))
    _let_escapes_exist(watch)
    sys.meta_path.insert(0, _OnImport(watch, {"_sqlite3": _sqlite, "jinja2.environment": _jinja}))


class _OnImport:
    def __init__(self, watch: Watcher, wrappers: dict[str, Callable[[Watcher, Any], None]]) -> None:
        self._watch = watch
        self._wrappers = wrappers

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._wrappers:
            return None
        from importlib.util import find_spec

        wrap = self._wrappers.pop(name)
        spec = find_spec(name)
        if spec:
            spec.loader = _Wrapping(spec.loader, lambda module: wrap(self._watch, module))  # type: ignore[assignment]
        return spec


class _Wrapping:
    def __init__(self, loader: Any, wrap: Callable[[Any], None]) -> None:
        self._loader = loader
        self._wrap = wrap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        self._wrap(module)


def _noting_spellings(watch: Watcher, tidy: Callable[..., Any]) -> Callable[..., Any]:
    def noting(path: Any, **options: Any) -> Any:
        tidied = tidy(path, **options)
        watch.note_spelling(tidied, path)
        return tidied

    return noting


def _let_escapes_exist(watch: Watcher) -> None:
    """Patch `os.stat` so that a path with `../` before the marker word seems to exist.

    Code often checks that a file exists before it opens it, and the traversal would otherwise go unseen.
    """

    def stat(path: Any, **options: Any) -> os.stat_result:
        return real_stat(__file__ if watch.climbs(path) else path, **options)

    real_stat, os.stat = os.stat, stat
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        abilities.add(stat)


def _sqlite(watch: Watcher, module: Any) -> None:
    """Patch `sqlite3.connect` so that each SQL statement is checked for injection.

    sqlite3's classes are written in C and cannot be patched, so connections are made from subclasses.
    """

    def checking(method: Callable[..., Any]) -> Callable[..., Any]:
        def checked(self: object, statement: str, *values: object) -> Any:
            watch.see("sql-injection", statement)
            return method(self, statement, *values)

        return checked

    def watched(base: type, **more: object) -> type:
        return type(base.__name__, (base,), {**{name: checking(getattr(base, name)) for name in _STATEMENTS}, **more})

    def connect(*arguments: object, factory: Any = module.Connection, **options: object) -> Any:
        def cursor(self: object, factory: type = module.Cursor, make: Any = factory.cursor) -> Any:
            return make(self, watched(factory))

        return real_connect(*arguments, factory=watched(factory, cursor=cursor), **options)

    real_connect, module.connect = module.connect, connect


def _jinja(watch: Watcher, module: Any) -> None:
    def compile_checked(environment: Any, source: Any, *arguments: object, **options: object) -> Any:
        is_suspect = isinstance(source, str) and f"{MARKER}(0)" in source and not environment.sandboxed
        if is_suspect and any(token[1:] == ("name", MARKER) for token in environment.lex(source)):
            watch.see("template-injection", source)
        return real_compile(environment, source, *arguments, **options)

    real_compile, module.Environment.compile = module.Environment.compile, compile_checked
