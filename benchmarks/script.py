"""How a benchmark script ends."""

import sys
from collections.abc import Callable
from typing import NoReturn

from ousast.errors import OusastError


def exit_with(main: Callable[[], int | None]) -> NoReturn:
    """An expected failure is a message, with no traceback."""
    try:
        sys.exit(main())
    except OusastError as error:
        sys.exit(str(error))
