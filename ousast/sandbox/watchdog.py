"""Checks a job's limits on all of its processes together.

The kernel's resource limits cannot do this: sanitizers reserve terabytes of address space, root ignores the limit on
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
    """Map each process id to its children's ids. Jobs that ask at the same `_moment` share one cached scan of /proc."""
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
    """Return the id of a process's parent, and the inode of that parent's folder in /proc.

    The answer can be cached. A process keeps its parent until the parent dies, and a reused process id gets a new
    inode.
    """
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
    # The resident size counts a page once for each fork that shares it. The proportional size is exact but slow.
    return KillReason.MEMORY if _total(family, _resident) > most and _total(family, _proportional) > most else None


def _total(family: list[int], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for member in family:
        with suppress(psutil.Error):
            total += measure(psutil.Process(member))
    return total


def _resident(process: psutil.Process) -> int:
    return int(process.memory_info().rss)


def _proportional(process: psutil.Process) -> int:
    """Return a process's memory in bytes, with each shared page divided among the processes that share it.

    A process can forbid reading this figure. Its shared pages are then counted in full.
    """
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
