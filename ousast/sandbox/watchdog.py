"""Limits on a job's processes as a whole.

Resource limits cannot do this: sanitizers reserve terabytes of address space, root ignores the limit on
processes, and both memory and file size would count for each process alone.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from ousast.sandbox.job import MEGABYTE, Limits, Stop


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def exceeded(pid: int, limits: Limits) -> Stop | None:
    family = descendants(pid)
    if len(family) > limits.processes:
        return Stop.PROCESSES
    resident = 0
    with suppress(psutil.Error):
        family.append(psutil.Process(pid))
    for process in family:
        with suppress(psutil.Error):
            resident += process.memory_info().rss
    return Stop.MEMORY if resident > limits.memory_mb * MEGABYTE else None


def disk_exceeded(folder: Path, limits: Limits) -> Stop | None:
    used = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                used += max(os.lstat(os.path.join(parent, name)).st_blocks * 512, 4096)
    return Stop.DISK if used > limits.disk_mb * MEGABYTE else None
