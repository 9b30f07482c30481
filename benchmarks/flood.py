"""What a testcase that prints 200 MB costs: seconds, and the memory of the probe's whole process tree."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.contestants import Ours
from ousast.storage import write_atomically

_MEGABYTES = 200
_SAMPLE_SECONDS = 0.01

# It prints no newline, and turns a failed write into a crash so that a clean verdict means all was printed.
_PROGRAM = f"""\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {{
    static char block[1 << 20];
    FILE *input = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!input || fgetc(input) != 'F') return 0;
    memset(block, 'x', sizeof block);
    for (int i = 0; i < {_MEGABYTES}; i++)
        if (fwrite(block, sizeof block, 1, stdout) != 1) abort();
    return 0;
}}
"""


def measure_flood(folder: Path, runs: int) -> dict[str, float]:
    write_atomically(folder / "tree/flood.c", _PROGRAM)
    ours = Ours(folder, folder / "tree", harness=None)
    ours.probe(b"only builds")
    seconds, peak = [], 0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(runs):
            probe = pool.submit(ours.probe, b"F" + os.urandom(16))
            while not wait([probe], _SAMPLE_SECONDS).done:
                peak = max(peak, resident_bytes())
            seconds.append(probe.result())
    return {
        "printed_mb": _MEGABYTES,
        "median_seconds": round(statistics.median(seconds), 3),
        "peak_mb": round(peak / 2**20, 1),
    }


def resident_bytes() -> int:
    """Pages that processes share count once for each, so this errs on the high side."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
