"""Limits on a job's processes as a whole.

Resource limits cannot do this: sanitizers reserve terabytes of address space, root ignores the limit on
processes, and both memory and file size would count for each process alone.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

from ousast.sandbox.job import MEGABYTE, KillReason, Limits

_SCAN_SECONDS = 0.1
_MOST_REMEMBERED = 8192


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


@lru_cache(maxsize=1)
def _children(_moment: int) -> dict[int, list[int]]:
    """One scan of all processes serves every job that asks at about the same time."""
    with os.scandir("/proc") as entries:
        inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdecimal()}
    children = defaultdict(list)
    for pid, inode in inodes.items():
        with suppress(psutil.Error):
            parent, parents_inode = _first_parent(pid, inode)
            if parent and inodes.get(parent) != parents_inode:
                parent = psutil.Process(pid).ppid()
            children[parent].append(pid)
    return children


@lru_cache(maxsize=_MOST_REMEMBERED)
def _first_parent(pid: int, _inode: int) -> tuple[int, int]:
    """A process keeps its parent while that lives. An id that is used again comes with a new inode in /proc."""
    parent = psutil.Process(pid).ppid()
    try:
        return parent, os.stat(f"/proc/{parent}").st_ino
    except OSError:
        return parent, 0


def exceeded(pid: int, limits: Limits) -> KillReason | None:
    children = _children(int(time.monotonic() / _SCAN_SECONDS))
    family = [pid]
    for member in family:
        family += children.get(member, ())
        if len(family) > limits.processes + 1:
            return KillReason.PROCESSES
    most = limits.memory_mb * MEGABYTE
    # Forks share their pages, which the quick measure counts once for each. The fair one is slow to take.
    return KillReason.MEMORY if _total(family, _resident) > most and _total(family, _fair_share) > most else None


def _total(family: list[int], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for member in family:
        with suppress(psutil.Error):
            total += measure(psutil.Process(member))
    return total


def _resident(process: psutil.Process) -> int:
    return int(process.memory_info().rss)


def _fair_share(process: psutil.Process) -> int:
    """A process can forbid the reading of its share, and is then charged for all that it holds."""
    try:
        return int(process.memory_full_info().pss)
    except psutil.AccessDenied:
        return _resident(process)


def disk_exceeded(folder: Path, limits: Limits) -> KillReason | None:
    used = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                used += max(os.lstat(os.path.join(parent, name)).st_blocks * 512, 4096)
    return KillReason.DISK if used > limits.disk_mb * MEGABYTE else None
