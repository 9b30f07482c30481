"""The tool that adds a driver."""

from typing import Annotated

from ousast.agents.probing import SessionContext
from ousast.errors import UsageError

DRIVERS_PER_SESSION = 8


def add_driver(context: SessionContext, source: Annotated[str, "C or C++, with public headers only."]) -> str:
    """Add a libFuzzer driver. It is kept and fuzzed if it reaches new code."""
    if not context.admission:
        raise UsageError("Only C and C++ take drivers. Here a testcase is a program of its own.")
    if context.drivers_tried == DRIVERS_PER_SESSION:
        raise UsageError(f"A session may try {DRIVERS_PER_SESSION} drivers. Wrap up.")
    context.drivers_tried += 1
    harness, said = context.admission.add(source.encode())
    context.harness = harness.name
    return said
