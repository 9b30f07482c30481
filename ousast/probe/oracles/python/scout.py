"""scout TREE OBJECTIVES LOG: tries the markers on many entry points, and logs the testcases that the oracles stop."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import Any

from .judge import Hit
from .testcases import module_name, testcases
from .trial import Trial, enter
from .watch import Watch

_SECONDS_TO_IMPORT, _SECONDS_A_TRY = 20, 1
_MOST_STALLS = 2


class Stopped(BaseException):
    """In place of a dangerous call, or of more waiting."""


class Scout:
    def __init__(self, tree: str, log: str) -> None:
        self._tree = Trial(enter(tree), "", b"")
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._watch = Watch(self._stop, os.path.abspath(log))
        self._broken: dict[str, str] = {}
        self._hits: list[Hit] = []
        self._ran: set[tuple[str, int]] = set()
        self._stalls = 0
        signal.signal(signal.SIGALRM, self._stall)

    def run(self, objective: dict[str, Any]) -> None:
        self._ran, self._stalls = set(), 0
        proofs: dict[str, str] = {}
        module = module_name(self._tree.tree, objective["file"])
        problem = self._import(module.partition(".")[0]) or self._import(module)
        for source in () if problem else testcases(module, objective):
            for hit in self._try(source):
                proofs.setdefault(repr((hit.kind, hit.frames)), source)
            if self._stalls >= _MOST_STALLS:
                break
        line = {"id": objective["id"], "problem": problem, "proofs": list(proofs.values()), "ran": sorted(self._ran)}
        os.write(self._log, f"{json.dumps(line)}\n".encode())

    def _import(self, module: str) -> str:
        """What is wrong, if anything. A package that fails is tried once."""
        if module not in self._broken:
            signal.alarm(_SECONDS_TO_IMPORT)
            try:
                __import__(module)
                self._broken[module] = ""
            except ModuleNotFoundError as error:
                self._broken[module] = f"needs {str(error.name).partition('.')[0]}"
            except BaseException as error:
                self._broken[module] = f"raises {type(error).__name__}"
            signal.alarm(0)
        return self._broken[module]

    def _try(self, source: str) -> list[Hit]:
        self._hits = []
        self._watch.trial = trial = Trial(self._tree.tree, os.path.abspath("testcase"), source.encode())
        threading.setprofile(self._notice)
        with suppress(BaseException):
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_A_TRY, _SECONDS_A_TRY)
            sys.setprofile(self._notice)
            trial.run()
        sys.setprofile(None)
        signal.alarm(0)
        self._watch.trial = None
        return [hit for hit in self._hits[:1] if not hit.reason]

    def _notice(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and self._tree.owns(frame.f_code.co_filename):
            self._ran.add((frame.f_code.co_filename[len(self._tree.tree) :], frame.f_lineno))

    def _stop(self, hit: Hit) -> None:
        self._hits.append(hit)
        raise Stopped

    def _stall(self, *_: object) -> None:
        self._stalls += 1
        raise Stopped


def main(tree: str, objectives: str, log: str) -> None:
    scout = Scout(tree, log)
    with open(objectives) as file:
        for objective in json.load(file):
            scout.run(objective)
    os._exit(0)  # The target may have left threads running.


if __name__ == "__main__":
    main(*sys.argv[1:])
