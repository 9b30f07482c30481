"""Runs one testcase while watching for injections.

Usage: launch TREE TESTCASE REPORT [WANT]

The result is written to the file REPORT. It also says whether the function named WANT ran.
"""

from __future__ import annotations

import atexit
import os
import sys

from .trial import Testcase, enter
from .watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from .judge import SinkCall

_WITNESS = "witness.json"


class OracleRun:
    def __init__(self, tree: str, testcase: str, report: str, want: str = "") -> None:
        with open(testcase, "rb") as file:
            self._trial = Testcase(enter(tree), os.path.abspath(testcase), file.read())
        self._report = os.open(report, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._report_path = os.path.abspath(report)
        self._want = want.replace("::", ".").rpartition(".")[2]
        self._reached = False if want else None
        self._testify: Callable[[], str] = lambda: "null"

    def run(self) -> None:
        atexit.register(self._write, "null")
        Watch(self._stop, self._report_path).trial = self._trial
        if self._want:
            import threading

            threading.setprofile(self._notice)
            sys.setprofile(self._notice)
        if os.path.exists(_WITNESS):
            from .witness import Witness

            witness = Witness(self._trial, _WITNESS, lambda: self._write("null"))
            self._testify = witness.testify
            witness.start()
        sys.argv = [self._trial.path]
        self._trial.run()

    def _notice(self, frame: FrameType, event: str, _: object) -> None:
        if frame.f_code.co_name == self._want and self._trial.owns(frame.f_code.co_filename):
            self._reached = True
            sys.setprofile(None)

    def _stop(self, hit: SinkCall) -> None:
        """Report a dangerous call and end the process at once.

        An exception would not do, as the target could catch it.
        """
        import json

        try:
            self._write(json.dumps(hit._asdict()))
            places = "".join(f"  in {function} ({file}:{line})\n" for function, file, line in hit.frames)
            verdict = f"no proof ({hit.reason}) of " if hit.reason else ""
            os.write(2, f"ousast: {verdict}{hit.kind}: {hit.detail!r}\n{places}".encode(errors="replace"))
            sys.stdout.flush()
        finally:
            os._exit(0 if hit.reason else 1)

    def _write(self, hit: str) -> None:
        reached = {None: "null", True: "true", False: "false"}[self._reached]
        os.ftruncate(self._report, 0)
        os.pwrite(self._report, f'{{"hit": {hit}, "reached": {reached}, "testimony": {self._testify()}}}'.encode(), 0)


if __name__ == "__main__":
    OracleRun(*sys.argv[1:]).run()
