"""Times `ousast tokens guard` beside a bare start of the same Python: through bin/ousast, and installed from a wheel.

The two take turns, so that a change in the machine's load falls on both alike.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.script import CHECKOUT, exit_with

MOST_TIMES = 3
WARM_UP_ROUNDS = 3

Command = list[str | Path]


def install(scratch: Path) -> Path:
    """An environment that holds the wheel alone, so that no other package's .pth file slows the bare start."""
    venv, wheels = scratch / "venv", scratch / "wheels"
    steps: list[Command] = [
        ["hatchling", "build", "--target", "wheel", "--directory", wheels],
        ["venv", "--without-pip", venv],
        ["pip", "--python", venv / "bin/python", "install", "--no-index", "--no-deps", "-f", wheels, "ousast"],
    ]
    for step in steps:
        subprocess.run([sys.executable, "-I", "-m", *step], cwd=CHECKOUT, check=True, capture_output=True)
    return venv / "bin"


def milliseconds(command: Command, event: bytes) -> float:
    start = time.perf_counter()
    answer = subprocess.run(command, input=event, stdout=subprocess.PIPE, check=True).stdout
    elapsed = 1000 * (time.perf_counter() - start)
    assert (b'"deny"' in answer) == ("guard" in command), answer
    return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        installed, file = install(Path(scratch)), Path(scratch, "long.c")
        file.write_text("int counter = 0; /* One line of a long file. */\n" * 100_000)
        event = json.dumps({"tool_name": "Read", "tool_input": {"file_path": str(file)}}).encode()
        ways = {
            "bin/ousast": (CHECKOUT / ".venv/bin/python", CHECKOUT / "bin/ousast"),
            "installed": (installed / "python", installed / "ousast"),
        }
        ratios = []
        for way, (python, ousast) in ways.items():
            pair: list[Command] = [[python, "-c", "pass"], [ousast, "tokens", "guard"]]
            times = [[milliseconds(command, event) for command in pair] for _ in range(WARM_UP_ROUNDS + rounds)]
            bare, guard = map(statistics.median, zip(*times[WARM_UP_ROUNDS:], strict=True))
            ratios.append(guard / bare)
            print(f"{way}: bare {bare:.1f} ms, guard {guard:.1f} ms, {guard / bare:.2f} times (medians of {rounds})")
    return int(max(ratios) >= MOST_TIMES)


if __name__ == "__main__":
    exit_with(main)
