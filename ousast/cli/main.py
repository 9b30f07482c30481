"""Finds the command, runs it, and turns the way it ended into an exit status."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from ousast.cli.parsing import Command, bind
from ousast.errors import Cancelled, CannotRun, OusastError, UsageError

COMMANDS = {
    "audit": "ousast.cli.audit:audit",
    "probe": "ousast.cli.probe:probe",
    "install": "ousast.cli.install:install",
    "peek": "ousast.cli.tools:peek",
    "search": "ousast.cli.tools:search",
    "show-patch": "ousast.cli.tools:show_patch",
    "facts": "ousast.cli.facts:facts",
    "rank": "ousast.cli.rank:rank",
    "findings": "ousast.cli.findings:findings",
    "report": "ousast.cli.report:report",
    "accept": "ousast.cli.findings:accept",
    "dismiss": "ousast.cli.findings:dismiss",
    "fix": "ousast.cli.fix:fix",
    "state show-recent": "ousast.cli.state:show_recent",
    "state claim": "ousast.cli.state:claim",
    "state note": "ousast.cli.tools:note",
    "state close": "ousast.cli.tools:close",
    "state add-driver": "ousast.cli.drivers:add_driver",
    "plane run": "ousast.cli.audit:run",
    "plane status": "ousast.cli.plane:status",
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
    "tokens bulk-read": "ousast.cli.bulk_read:bulk_read",
    "tokens report": "ousast.cli.transcript:report",
    "ask": "ousast.cli.ask:ask",
    "cost": "ousast.cli.cost:cost",
    "clean": "ousast.cli.clean:clean",
    "mcp": "ousast.cli.mcp:mcp",
    "doctor": "ousast.cli.doctor:doctor",
}

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # With Python's 700, collecting takes two fifths of the time on a large tree.
_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def main() -> int:
    return _run(sys.argv[1:])


def plane() -> int:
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
        from ousast.cli.failures import describe  # Only a failure pays for this import.

        with suppress(OSError):
            print(describe(error), file=sys.stderr)
        # Python's own status for an uncaught error is 1, which here means that a bug was found.
        return error.exit_status if isinstance(error, OusastError) else CannotRun.exit_status
    finally:
        with suppress(OSError):
            _flush(sys.stderr)


def _prepare(words: Sequence[str]) -> Callable[[], int]:
    path = next((path for path in COMMANDS if path.split() == words[: len(path.split())]), None)
    try:
        if path is None:
            raise UsageError("Name a command first. `ousast --help` lists them.")
        return bind(_load(path), words[len(path.split()) :])
    except UsageError:
        from ousast.cli.usage import explain  # Typer takes longer to load than most commands take to run.

        related = [each for each in COMMANDS if each.split()[:1] == words[:1]]
        explain({each: _load(each) for each in related or COMMANDS}, words)
        raise


def _load(path: str) -> Command:
    module, _, name = COMMANDS[path].partition(":")
    command: Command = getattr(import_module(module), name)
    return command


def _flush(stream: TextIO | None) -> None:
    """Meet a closed pipe or a full disk now, while it can still be reported."""
    try:
        print(end="", file=stream, flush=True)
    except OSError:
        # Python would try the same bytes again as it exits, and fail with status 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())
        raise
