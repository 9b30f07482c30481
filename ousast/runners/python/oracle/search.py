"""Sends harmless injection strings to many functions and routes, and logs the testcases that reach a dangerous call.

Usage: search TREE ENTRY_POINTS LOG
"""

from __future__ import annotations

import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any

from .judge import SinkCall
from .lines import Lines
from .testcases import module_name, testcases
from .trial import Testcase, enter
from .watch import Watch

_SECONDS_TO_IMPORT, _SECONDS_A_TRY = 20, 1
_MOST_STALLS = 2


class Stopped(BaseException):
    """Raised inside the target's code to abort a testcase, just before a dangerous call or when it runs too long."""


class Search:
    def __init__(self, tree: str, log: str) -> None:
        self._tree = Testcase(enter(tree), "", b"")
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._watch = Watch(self._stop, os.path.abspath(log))
        self._lines = Lines(self._tree)
        self._broken: dict[str, dict[str, object] | None] = {}
        self._hits: list[SinkCall] = []
        self._stalls = 0
        signal.signal(signal.SIGALRM, self._stall)

    def run(self, entry_point: dict[str, Any]) -> None:
        """Run the testcases for one function or route, and append the result to the log.

        `entry_point` may name a `file` to import first. If it has no `testcases`, they are generated.
        """
        module = module_name(self._tree.tree, entry_point["file"]) if "file" in entry_point else ""
        problem = module and (self._import(module.partition(".")[0]) or self._import(module))
        loading = self._lines.take()
        proofs: dict[str, str] = {}
        failure: dict[str, object] | None = None
        tries, self._stalls = 0, 0
        sources = entry_point["testcases"] if "testcases" in entry_point else testcases(module, entry_point)
        for source in () if problem else sources:
            tries += 1
            for hit in self._try(source, _SECONDS_A_TRY if module else _SECONDS_TO_IMPORT):
                proofs.setdefault(repr((hit.kind, hit.frames)), source)
            if isinstance(self._lines.failure, Exception) and not (failure and failure["missing"]):
                failure = self._described(self._lines.failure)
            if self._stalls >= _MOST_STALLS:
                break
        ran = self._lines.take()
        line = {"id": entry_point["id"], "problem": problem, "proofs": list(proofs.values()), "failure": failure}
        line.update(tries=tries, stalls=self._stalls, loading=loading, ran=ran, sinks=ran)
        os.write(self._log, f"{json.dumps(line)}\n".encode())

    def _import(self, module: str) -> dict[str, object] | None:
        """Import the module, and return its error if it fails. A package that fails is tried only once."""
        if module not in self._broken:
            signal.alarm(_SECONDS_TO_IMPORT)
            try:
                self._lines.start()
                __import__(module)
                self._broken[module] = None
            except Stopped:
                self._broken[module] = self._described(TimeoutError(f"still loading after {_SECONDS_TO_IMPORT} s"))
            except BaseException as error:
                self._broken[module] = self._described(error)
            sys.settrace(None)
            signal.alarm(0)
        return self._broken[module]

    def _described(self, error: BaseException) -> dict[str, object]:
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        file, line = next((place for place in reversed(places) if self._tree.owns(place[0])), ("", 0))
        said = traceback.format_exception_only(type(error), error)
        return {
            "error": next(text for text in said if not text.startswith(" ")).replace(self._tree.tree, ""),
            "missing": error.name if isinstance(error, ModuleNotFoundError) and error.name else "",
            "file": file[len(self._tree.tree) :],
            "line": line,
        }

    def _try(self, source: str, seconds: int) -> list[SinkCall]:
        self._hits, self._lines.failure = [], None
        self._watch.trial = trial = Testcase(self._tree.tree, os.path.abspath("testcase"), source.encode())
        with suppress(BaseException):
            signal.setitimer(signal.ITIMER_REAL, seconds, _SECONDS_A_TRY)
            self._lines.start()
            trial.run()
        sys.settrace(None)
        signal.alarm(0)
        self._watch.trial = None
        return [hit for hit in self._hits[:1] if not hit.reason]

    def _stop(self, hit: SinkCall) -> None:
        self._hits.append(hit)
        raise Stopped

    def _stall(self, *_: object) -> None:
        self._stalls += 1
        raise Stopped


def main(tree: str, entry_points: str, log: str) -> None:
    search = Search(tree, log)
    with open(entry_points) as file:
        for entry_point in json.load(file):
            search.run(entry_point)
    os._exit(0)  # The target may have left threads running.


if __name__ == "__main__":
    main(*sys.argv[1:])
