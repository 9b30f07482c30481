"""Notes which lines of the target's functions run."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .trial import Testcase

_IS_FUNCTION = 1
"""This is the flag CO_OPTIMIZED. Functions have it, and the bodies of modules and classes do not."""


class Lines:
    def __init__(self, trial: Testcase) -> None:
        self.failure: BaseException | None = None
        """The last exception raised in the target's code. It is reset to None when another line of the target runs."""
        self._trial = trial
        self._is_owned: dict[str, bool] = {}
        self._seen: dict[int, tuple[CodeType, set[int]]] = {}

    def start(self) -> None:
        import threading

        threading.settrace(self._enter)
        sys.settrace(self._enter)

    def take(self) -> dict[str, list[int]]:
        """Return the lines that ran since the last call, by their file's path in the tree."""
        seen, self._seen = self._seen, {}
        files: dict[str, set[int]] = {}
        for code, lines in list(seen.values()):
            # Running the `def` of an inner function does not enter it.
            inner = (one for one in code.co_consts if isinstance(one, type(code)))
            defined = {one.co_firstlineno for one in inner if not one.co_name.startswith("<")}
            files.setdefault(code.co_filename[len(self._trial.tree) :], set()).update(lines - defined)
        return {file: sorted(filter(None, lines)) for file, lines in files.items()}

    def _enter(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        if code.co_filename not in self._is_owned:
            self._is_owned[code.co_filename] = self._trial.owns(code.co_filename)
        if not (self._is_owned[code.co_filename] and code.co_flags & _IS_FUNCTION):
            return None
        lines = self._seen.setdefault(id(code), (code, set()))[1]

        def step(frame: FrameType, event: str, detail: Any) -> Any:
            if event == "line":
                lines.add(frame.f_lineno)
                self.failure = None
            elif event == "exception":
                self.failure = detail[1]
            return step

        return step
