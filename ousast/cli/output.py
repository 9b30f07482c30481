"""What commands print."""

import os
import sys
from collections.abc import Callable, Iterable

from ousast.text import harmless_lines


def print_lines(lines: Iterable[str]) -> None:
    print(harmless_lines("\n".join(lines)))


def print_json(value: object) -> None:
    """One line, sent at once. Paths become text."""
    import json  # Not orjson, which takes longer to import than a short command takes to run.

    print(json.dumps(value, default=os.fspath), flush=True)


def show(value: Callable[[], object], lines: Callable[[], Iterable[str]], *, json: bool) -> None:
    if json:
        print_json(value())
    else:
        print_lines(lines())


def warn(message: str) -> None:
    print(harmless_lines(message), file=sys.stderr)
