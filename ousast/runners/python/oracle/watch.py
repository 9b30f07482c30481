"""Watches for dangerous calls through Python's audit hooks, and wraps the functions that raise no audit event."""

from __future__ import annotations

import os
import sys

from . import MARKER
from .wrappers import wrap_libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    from .judge import SinkCall
    from .trial import Testcase

_ON_ONE_PATH = ("os.remove", "os.rmdir", "os.mkdir", "os.listdir", "os.scandir", "shutil.rmtree")


class Watch:
    def __init__(self, stop: Callable[[SinkCall], None], report: str) -> None:
        self.trial: Testcase | None = None
        self._stop = stop
        self._report = report
        self._compiled = ""
        self._spellings: dict[str, str] = {}
        self._handlers: dict[str, Callable[..., None]] = {
            "os.system": lambda command: self._program(["sh", "-c", command]),
            **dict.fromkeys(
                ("subprocess.Popen", "os.exec", "os.posix_spawn"), lambda _, argv, *__: self._program(argv)
            ),
            **dict.fromkeys(("open", *_ON_ONE_PATH), self._path),
            "os.rename": self._rename,
            "compile": self._compile,
            "exec": self._exec,
            "import": self._import,
            "pickle.find_class": lambda *names: self.see("unsafe-deserialization", ".".join(names)),
            **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), self._host),
        }
        wrap_libraries(self)
        sys.addaudithook(self._hear)

    def see(self, kind: str, text: object) -> None:
        if self.trial and MARKER in _as_text(text).lower():
            from .judge import judge

            if hit := judge(self.trial, kind, _as_text(text)):
                self._stop(hit)

    def note_spelling(self, tidied: object, spelled: object) -> None:
        """Remember how a path with `../` before the marker word was written before it was normalised.

        The normalised path no longer shows that it climbs out of a folder.
        """
        if f"../{MARKER}" in _as_text(spelled):
            self._spellings[_as_text(tidied)] = _as_text(spelled)

    def climbs(self, path: object) -> bool:
        return f"../{MARKER}" in self._spellings.get(_as_text(path), _as_text(path))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers:
            self._handlers[event](*arguments)

    def _program(self, argv: Any) -> None:
        words = [_as_text(word) for word in argv] if isinstance(argv, (list, tuple)) else []
        if any(MARKER in word for word in words):
            from .reading import shell_script

            self.see("command-injection", shell_script(words))

    def _path(self, path: object, *_: object) -> None:
        text = _as_text(path)
        if text and os.path.basename(text) == os.path.basename(self._report) and os.path.abspath(text) == self._report:
            raise PermissionError("The report is the launcher's to write.")
        self.see("path-traversal", self._spellings.get(text, text))

    def _rename(self, source: object, destination: object, *_: object) -> None:
        self._path(source)
        self._path(destination)

    def _compile(self, source: object, _: object) -> None:
        """Remember source text that holds a call of the marker word, in case an `exec` of it follows.

        Compiling is not reported by itself, since parsing alone, as for `literal_eval`, does no harm.
        """
        if f"{MARKER}(0)" in _as_text(source) and not (self.trial and source == self.trial.source):
            self._compiled = _as_text(source)

    def _exec(self, code: CodeType) -> None:
        if self._compiled and _names_marker(code):
            if mako := _frames_of("mako"):
                # The template tells whether the caller chose all of it, which the code made from it does not.
                self.see("template-injection", mako[-1].f_locals.get("text") or self._compiled)
            else:
                self.see("code-injection", self._compiled)

    def _import(self, module: str, *_: object) -> None:
        if module == MARKER and _frames_of("yaml", "jsonpickle"):
            self.see("unsafe-deserialization", module)

    def _host(self, host: object, *_: object) -> None:
        self.see("server-side-request-forgery", host)


def _as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, (str, bytes, os.PathLike)) else ""


def _names_marker(code: object) -> bool:
    """Return whether compiled code uses the marker word as an identifier, rather than inside a string.

    Local variables count too, since Mako turns each name in a template into one.
    """
    names = (*getattr(code, "co_names", ()), *getattr(code, "co_varnames", ()))
    return MARKER in names or any(map(_names_marker, getattr(code, "co_consts", ())))


def _frames_of(*packages: str) -> list[FrameType]:
    """Return the frames of the current stack that are in these packages, innermost first."""
    import traceback

    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [frame for frame in frames if str(frame.f_globals.get("__name__")).partition(".")[0] in packages]
