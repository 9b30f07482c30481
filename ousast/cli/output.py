"""What commands print."""

import os
from collections.abc import Iterable

from ousast.report.terminal import harmless


def print_lines(lines: Iterable[str]) -> None:
    print(harmless("\n".join(lines)))


def print_json(value: object) -> None:
    """One line, sent at once. Paths become text."""
    import json  # Not orjson, which takes longer to import than a short command takes to run.

    print(json.dumps(value, default=os.fspath), flush=True)
