"""Where a benchmark script runs, and how it ends."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ousast.errors import OusastError

CHECKOUT = Path(__file__).resolve().parents[1]


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """An expected failure is a message, with no traceback."""
    try:
        sys.exit(main())
    except OusastError as error:
        sys.exit(str(error))
