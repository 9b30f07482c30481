"""Keeps what the meter has learned in the workspace, between audits."""

import sys
from collections.abc import Callable
from pathlib import Path

from ousast.errors import CannotRun
from ousast.intake import Malformed
from ousast.meter.document import Document, TooNew, dump, parse
from ousast.meter.meter import Meter, ModelKey
from ousast.storage import digest, locked, write_atomically
from ousast.workspace import Workspace

Warn = Callable[[str], None]


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def meter_path(workspace: Workspace) -> Path:
    return workspace.logs / "meter.json"


def meter_in(content: bytes, path: Path) -> Document:
    """Raises Malformed if nothing in the file can be used."""
    try:
        return parse(content)
    except TooNew:
        raise CannotRun(f"{path} was written by a newer ousast. Upgrade ousast, or move the file away.") from None


def load_meter(workspace: Workspace, warn: Warn = _to_stderr) -> Meter:
    """Whatever is damaged is left out, with a warning, and learned again."""
    path = meter_path(workspace)
    try:
        stored = _salvage(path)
    except OSError as error:
        stored = Document({}, [f"it cannot be read ({error.strerror})"])
    for problem in stored.dropped:
        warn(f"{path}: {problem}, so the meter does without it.")
    return Meter(stored.models)


def save_meter(workspace: Workspace, meter: Meter, warn: Warn = _to_stderr) -> None:
    """A meter that cannot be saved is only a warning: no finding and no bill depends on it."""
    try:
        merge_meter(workspace, meter, warn)
    except OSError as error:
        warn(f"{meter_path(workspace)} cannot be saved: {error.strerror}.")


def merge_meter(workspace: Workspace, meter: Meter, warn: Warn = _to_stderr) -> list[ModelKey]:
    """Store the models for which the file does not already hold more replies, and return them."""
    path, ours = meter_path(workspace), meter.models()
    if not ours:
        return []
    with locked(path.with_name(f".{path.name}.lock")):
        theirs, damage = _salvage(path)
        if damage:
            content = path.read_bytes()
            copy = path.with_name(f"meter.damaged-{digest(content)[:8]}.json")
            write_atomically(copy, content)
            warn(f"The damaged {path.name} is kept as {copy}.")
        taken = {key: known for key, known in ours.items() if key not in theirs or known.replies >= theirs[key].replies}
        write_atomically(path, dump({key: known for key, known in theirs.items() if key not in taken} | taken))
    return list(taken)


def _salvage(path: Path) -> Document:
    try:
        return meter_in(path.read_bytes(), path)
    except FileNotFoundError:
        return Document({}, [])
    except Malformed as error:
        return Document({}, [f"it {error}"])
