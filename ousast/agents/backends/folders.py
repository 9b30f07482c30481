"""Gives each start of an agent CLI a private folder for its settings, transcripts and empty working directory."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ousast.errors import CannotRun
from ousast.sandbox.local import remove
from ousast.storage import locked

_SOUGHT_UPWARDS = (
    *(".git", ".env", ".mcp.json", "opencode.json", "opencode.jsonc"),
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"),
    *(".agents", ".claude", ".codex", ".gemini", ".grok", ".opencode"),
)
"""One CLI or another looks for these names in every folder above its working directory."""
_LONGEST_PLACE = 60
"""The temporary folder's path must be short, because the path of a Unix socket has room for only 107 bytes."""
_LOCK = "lock"


def neutral_root(tree: Path) -> Path:
    """Return the folder under which agent CLIs get their private folders.

    CLIs search upwards for instructions and settings, so it is outside the audited tree and below no such files.
    """
    for root in _roots():
        if len(os.fsencode(root.parent)) > _LONGEST_PLACE or root.is_relative_to(tree):
            continue
        if not any(os.path.lexists(folder / name) for folder in root.parents for name in _SOUGHT_UPWARDS):
            with suppress(OSError):
                root.mkdir(mode=0o700, exist_ok=True)
            if _is_private(root):
                return root
    raise CannotRun(
        "An agent CLI must start outside the audited tree, outside any git checkout, and below no folder with"
        " instructions or settings for agents. Set TMPDIR to a short path of that kind."
    )


@contextmanager
def launch_folder(root: Path) -> Iterator[Path]:
    with ExitStack() as held:
        with locked(root / _LOCK):  # A sweep must not run between making the folder and locking it.
            folder = Path(tempfile.mkdtemp(prefix="", dir=root))
            held.enter_context(locked(folder / _LOCK))
        held.callback(remove, folder)
        yield folder


def sweep() -> None:
    """Delete the CLIs' private folders that dead ousast processes left. Links to the user's login are not followed."""
    for root in filter(_is_private, _roots()):
        with locked(root / _LOCK):
            for folder in filter(Path.is_dir, root.iterdir()):
                with suppress(OSError), locked(folder / _LOCK, wait=False):
                    remove(folder)


def _roots() -> list[Path]:
    places = (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm")
    return [Path(place).resolve() / f"ousast-launches-{os.getuid()}" for place in places if os.path.isabs(place)]


def _is_private(root: Path) -> bool:
    """Return whether the folder is this user's alone. Its name is predictable, so someone else may have made it."""
    try:
        status = root.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
