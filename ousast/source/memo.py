"""An answer that is slow to work out, kept for as long as what it came from stays the same."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ousast.storage import write_atomically
from ousast.version import VERSION


def remembered(path: Path, key: str, work_out: Callable[[], object]) -> Any:
    """The answer as JSON gives it back, whether or not it was kept."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        version, kept_key, answer = json.loads(path.read_bytes())
        if (version, kept_key) == (VERSION, key):
            return answer
    text = json.dumps([VERSION, key, work_out()])
    write_atomically(path, text)
    return json.loads(text)[-1]
