"""Shows progress on stderr: a live line on a terminal, plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ousast.report.state import AuditState, clock
from ousast.text import harmless, harmless_lines

_REFRESH_SECONDS = 0.25
_LOG_SECONDS = 60


class Progress:
    def __init__(
        self, state: Callable[[], AuditState], elapsed: Callable[[], float], record: Callable[[AuditState], None]
    ) -> None:
        self._state = state
        self._record = record
        self._elapsed = elapsed
        console = Console(stderr=True)
        redraws = sys.stderr.isatty() and not console.is_dumb_terminal
        self._live = Live(console=console, auto_refresh=False, transient=True) if redraws else None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._announced: set[str] = set()

    def __enter__(self) -> None:
        self._announced = {finding.id for finding in self._state().results.open_findings}
        if self._live:
            self._live.start()
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._announce(self._state())
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def say(self, message: str) -> None:
        # Further lines are indented, so that a file's name cannot pass for a message of its own.
        line = harmless_lines(f"{clock(self._elapsed())}  {message}").replace("\n", "\n    ")
        # A terminal that has gone away must not end the audit.
        with suppress(OSError):
            if self._live:
                self._live.console.print(Text(line))
            else:
                sys.stderr.write(f"{line}\n")

    def _follow(self) -> None:
        logged = time.monotonic()
        while not self._done.wait(_REFRESH_SECONDS):
            state = self._state()
            self._record(state)
            found = self._announce(state)
            coverage = [] if state.edges is None else [state.coverage]
            status = " | ".join([state.stage, *coverage, f"{found} found", state.bill])
            if self._live:
                line = Text(f"{clock(state.elapsed)} of {clock(state.wall)} | {status}", "bold")
                with suppress(OSError):
                    self._live.update(line, refresh=True)
            elif time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                self.say(status)

    def _announce(self, state: AuditState) -> int:
        """Print the findings that have not been printed yet, and return the number of all open findings."""
        findings = state.results.open_findings
        for finding in findings:
            if finding.id not in self._announced:
                self._announced.add(finding.id)
                self.say(f"Found {harmless(finding.title)}")
        return len(findings)
