"""Finds the command, runs it, and turns the way it ended into an exit status."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from ousast.cli.output import failure_message
from ousast.cli.parsing import HELP_FLAGS, Command, bind
from ousast.errors import Cancelled, CannotRun, OusastError, UsageError

COMMANDS = {
    "audit": "ousast.cli.audit:audit",
    "probe": "ousast.cli.probe:probe",
    "install": "ousast.cli.maintenance:install",
    "peek": "ousast.cli.tools:peek",
    "search": "ousast.cli.tools:search",
    "show-patch": "ousast.cli.tools:show_patch",
    "facts": "ousast.cli.source:facts",
    "rank": "ousast.cli.source:rank",
    "findings": "ousast.cli.findings:findings",
    "report": "ousast.cli.report:report",
    "accept": "ousast.cli.findings:accept",
    "dismiss": "ousast.cli.findings:dismiss",
    "fix": "ousast.cli.fix:fix",
    "state show-recent": "ousast.cli.state:show_recent",
    "state claim": "ousast.cli.state:claim",
    "state note": "ousast.cli.tools:note",
    "state close": "ousast.cli.tools:close",
    "state add-driver": "ousast.cli.state:add_driver",
    "plane run": "ousast.cli.audit:run",
    "plane status": "ousast.cli.spending:status",
    "learn add": "ousast.cli.learn:add",
    "learn forget": "ousast.cli.learn:forget",
    "learn examples": "ousast.cli.learn:examples",
    "learn compile": "ousast.cli.learn:compile_",
    "learn programs": "ousast.cli.learn:programs",
    "learn evaluate": "ousast.cli.learn:evaluate",
    "learn compare": "ousast.cli.learn:compare",
    "learn download": "ousast.cli.learn:download",
    "tokens count": "ousast.cli.tokens:count",
    "tokens meter": "ousast.cli.tokens:meter",
    "tokens guard": "ousast.cli.guard:guard",
    "tokens bulk-read": "ousast.cli.ask:bulk_read",
    "tokens report": "ousast.cli.tokens:report",
    "ask": "ousast.cli.ask:ask",
    "cost": "ousast.cli.spending:cost",
    "clean": "ousast.cli.maintenance:clean",
    "mcp": "ousast.cli.tools:mcp",
    "doctor": "ousast.cli.doctor:doctor",
}

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # With Python's 700, garbage collection takes 40% of a large tree's time.
_CLOSED_PIPE = 141  # A shell reports this status for a program that SIGPIPE ended.


def main() -> int:
    return _run(sys.argv[1:])


def plane() -> int:
    """Run the `plane` program, which is short for `ousast plane`."""
    return _run(["plane", *sys.argv[1:]])


def _run(words: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            gc.disable()  # Imports make many objects, and next to no garbage.
            command = _prepare(words)
            gc.freeze()
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            gc.enable()
            return command()
        finally:
            gc.freeze()  # Collecting garbage on the way out would take a tenth of a short command's time.
            _flush(sys.stdout)
    except KeyboardInterrupt:
        return Cancelled.exit_status
    except BrokenPipeError:
        return _CLOSED_PIPE
    except Exception as error:
        with suppress(OSError):
            print(failure_message(error), file=sys.stderr)
        # Python's own status for an uncaught error is 1, which here means that a bug was found.
        return error.exit_status if isinstance(error, OusastError) else CannotRun.exit_status
    finally:
        with suppress(OSError):
            _flush(sys.stderr)


def _prepare(words: Sequence[str]) -> Callable[[], int]:
    """Return the call that the words mean. If they ask for help or name no command, print that and exit."""
    path = next((path for path in COMMANDS if path.split() == words[: len(path.split())]), None)
    if path is None:
        first = words[0] if words else ""
        if meant := next((path for path in COMMANDS if path.split()[1:] == [first]), None):
            raise UsageError(f"There is no command `{first}`. Did you mean `ousast {meant}`?")
        if not first.startswith("-") or first in (*HELP_FLAGS, "--version"):
            _explain(words)
        raise UsageError("Name the command first, and its options after it. `ousast --help` lists the commands.")
    try:
        return bind(load(path), words[len(path.split()) :])
    except UsageError as mistake:
        if any(word in HELP_FLAGS for word in words):
            _explain(words)
        raise UsageError(f"{mistake} See `ousast {path} --help`.") from None


def _explain(words: Sequence[str]) -> None:
    from ousast.cli.usage import explain  # Typer takes longer to load than most commands take to run.

    related = [path for path in COMMANDS if path.split()[:1] == words[:1]]
    explain({path: load(path) for path in related or COMMANDS}, words)


def load(path: str) -> Command:
    """Import the function of a command, such as `state claim`."""
    module, _, name = COMMANDS[path].partition(":")
    command: Command = getattr(import_module(module), name)
    return command


def _flush(stream: TextIO | None) -> None:
    """Flush the stream now, while a closed pipe or a full disk can still be reported."""
    try:
        print(end="", file=stream, flush=True)
    except OSError:
        # Python would try the same bytes again as it exits, and fail with status 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())
        raise
