"""The tool that adds a driver."""

from typing import Annotated

from ousast.agents.probing import SessionDesk
from ousast.errors import UsageError

DRIVERS_PER_SESSION = 8


def add_driver(desk: SessionDesk, source: Annotated[str, "C or C++, with public headers only."]) -> str:
    """Add a libFuzzer driver. It is kept and fuzzed if it reaches new code."""
    if not desk.workshop:
        raise UsageError("Only C and C++ take drivers. Here a testcase is a program of its own.")
    if desk.drivers_tried == DRIVERS_PER_SESSION:
        raise UsageError(f"A session may try {DRIVERS_PER_SESSION} drivers. Wrap up.")
    desk.drivers_tried += 1
    harness, said = desk.workshop.add(source.encode())
    desk.harness = harness.name
    return said
