"""Runs a command, and writes its wall, its processor time and its peak memory to a file: stopwatch.py FILE COMMAND...

Linux counts a parent's memory into the peak of the program that it starts, so that parent has to be this small.
"""

import ctypes
import os
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def main(result: str, *command: str) -> int:
    # Bubblewrap ends without waiting for the sandbox's first process, which bears the time of all that ran there.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started, cpu, ended = time.perf_counter(), 0.0, None
    process = os.posix_spawn(command[0], command, os.environ)
    while ended != process:
        ended, status, usage = os.wait3(0)
        cpu += usage.ru_utime + usage.ru_stime
    wall = time.perf_counter() - started
    with suppress(ChildProcessError):
        while (orphan := os.wait3(os.WNOHANG))[0]:
            cpu += orphan[2].ru_utime + orphan[2].ru_stime
    with open(result, "w") as file:
        print(wall, cpu, usage.ru_maxrss / 1024, file=file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
