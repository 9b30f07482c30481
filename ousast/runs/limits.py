"""How long a Run may take, and how many agents it may have."""

import re

from ousast.errors import UsageError

DEFAULT_WALL = "8h"
DEFAULT_AGENTS = 2

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(d|h|m|s|$)(?:(?<=m)in|(?<=s)ec)?\s*"
_MOST_AGENTS = 64


def seconds(duration: str) -> float:
    text = duration.strip().lower()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    total = sum(float(number) * _UNITS[unit or "s"] for number, unit in parts)
    # In `1h30`, the bare number could be minutes or seconds.
    if not total or (parts[1:] and not parts[-1][1]):
        raise UsageError(f"`{duration}` is not a length of time. Write it like 90s, 20m or 1h30m.")
    return total


def check_agents(agents: int, iterations: int | None) -> None:
    if not 1 <= agents <= _MOST_AGENTS:
        raise UsageError(f"The number of agents must be between 1 and {_MOST_AGENTS}.")
    if iterations is not None and iterations < 1:
        raise UsageError("The number of iterations must be 1 or more.")
