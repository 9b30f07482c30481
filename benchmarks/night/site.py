"""Where a night takes place: a small disk of its own, and the audits that run on it."""

import ctypes
import errno
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.script import CHECKOUT

MEGABYTE = 1 << 20
PATIENCE_SECONDS = 300

_DISK_MB = 400
_INSIDE = "OUSAST_NIGHT_NAMESPACE"
_PR_SET_CHILD_SUBREAPER = 36


class Broken(Exception):
    """The night cannot go on."""


def wait_for(condition: Callable[[], object], what: str, seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise Broken(f"Waited {seconds} s in vain for {what}.")
        reap_sandboxes()
        time.sleep(0.05)


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.disk = folder / "disk"
        self.workspace, self.home, self.temporary = (self.disk / name for name in ("workspace", "home", "tmp"))
        self.index = self.workspace / "logs/index.jsonl"
        self.log = folder / "said.log"
        self._ballast = self.disk / "ballast"

    def start(self, command: str, *arguments: object) -> subprocess.Popen[bytes]:
        """What it prints goes to the log, which is on another disk."""
        with self.log.open("ab") as log:
            return subprocess.Popen(**self._call(command, *arguments), stdout=log, stderr=log)

    def run(self, command: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            **self._call(command, *arguments), capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )

    def json(self, command: str, *arguments: object) -> Any:
        if (done := self.run(command, *arguments, "--json")).returncode:
            raise Broken(f"{command} {arguments[0]} failed: {done.stderr}")
        return json.loads(done.stdout)

    def launches(self) -> int:
        return self.index.read_bytes().count(b"\n") if self.index.exists() else 0

    def fill(self, spare: int = 0) -> None:
        """Take all the room that there is now, but for `spare` bytes."""
        with self._ballast.open("ab") as ballast:
            while (status := os.statvfs(self.disk)).f_bavail * status.f_frsize > spare:
                try:
                    os.posix_fallocate(
                        ballast.fileno(), ballast.seek(0, os.SEEK_END), status.f_bavail * status.f_frsize - spare
                    )
                except OSError as error:  # The audit has just taken some.
                    if error.errno != errno.ENOSPC:
                        raise

    def make_room(self) -> None:
        self._ballast.unlink()

    def _call(self, command: str, *arguments: object) -> dict[str, Any]:
        return {
            "args": [CHECKOUT / "bin" / command, *map(str, arguments)],
            "cwd": self.workspace,
            "env": {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.temporary)},
            "stdin": subprocess.DEVNULL,
        }


def descendants() -> list[psutil.Process]:
    """Those that are alive. Orphans are handed to this process, so none can hide."""
    alive = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            alive += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return alive


def reap_sandboxes() -> None:
    """The first process of a sandbox outlives its parent by a moment, and is then this one's to bury."""
    for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        with suppress(OSError):
            if Path("/proc", child, "comm").read_text() == "bwrap\n":
                os.waitpid(int(child), os.WNOHANG)


@contextmanager
def open_site() -> Iterator[Site]:
    """Starts this program again in a mount namespace of its own, where it may have a disk that no one else sees."""
    if not os.environ.get(_INSIDE):
        command = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with TemporaryDirectory(prefix="ousast-night-") as folder:
        site = Site(Path(folder))
        site.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_MB}m", "night", site.disk], check=True)
        try:
            for place in (site.workspace, site.home, site.temporary):
                place.mkdir()
            yield site
        finally:
            for process in descendants():
                with suppress(psutil.Error):
                    process.kill()
            subprocess.run(["umount", "--lazy", site.disk], check=True)
