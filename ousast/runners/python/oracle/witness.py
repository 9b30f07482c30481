"""Records which exceptions one line of the target really raises, so that a forged traceback can be detected."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .trial import Testcase


class Witness:
    def __init__(self, trial: Testcase, orders: str, on_news: Callable[[], None]) -> None:
        with open(orders) as file:
            told = json.load(file)
        os.remove(orders)  # The testcase must not learn the token.
        self._token = told["token"]
        self._raised: list[str] = []
        self._file, self._line = trial.tree + told["file"], told["line"]
        self._testcase = trial.path
        self._on_news = on_news

    def start(self) -> None:
        threading.settrace(self._enter)
        sys.settrace(self._enter)

    def testify(self) -> str:
        return json.dumps({"token": self._token, "raised": self._raised})

    def _enter(self, frame: FrameType, *_: object) -> Any:
        if not frame.f_code.co_filename.endswith(os.path.basename(self._file)):
            return None
        frame.f_trace_lines = False
        return self._notice

    def _notice(self, frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and frame.f_lineno == self._line:
            kind, _, below = detail
            is_here = os.path.abspath(frame.f_code.co_filename) == self._file
            # What a callback of the testcase raises only passes through the line.
            is_passing = any(one.f_code.co_filename == self._testcase for one, _ in traceback.walk_tb(below))
            if is_here and not is_passing and kind.__name__ not in self._raised:
                self._raised.append(kind.__name__)
                self._on_news()
        return self._notice
