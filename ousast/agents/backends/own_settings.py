"""Reads the settings and variables with which a user has set up an agent CLI."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ousast.errors import UsageError


def matching(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    return {name: variables[name] for pattern in patterns for name in variables if fnmatchcase(name, pattern)}


def own_settings(file: Path, parse: Callable[[str], object]) -> dict[str, Any]:
    """Read the user's settings of a CLI. They may choose the service, so a file that cannot be read is an error."""
    try:
        settings = parse(text) if (text := file.read_text(encoding="utf-8-sig")).strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file} may say where your source is to go, but it cannot be read: {error}.") from error
    if not isinstance(settings, dict):
        raise UsageError(f"{file} may say where your source is to go, but it holds no settings.")
    return settings


def json_with_comments(text: str) -> object:
    string = r'("(?:\\.|[^"\\])*")'
    without_comments = re.sub(rf"(?s){string}|//[^\n]*|/\*.*?\*/", r"\1", text)
    return json.loads(re.sub(rf"{string}|,(?=\s*[]}}])", r"\1", without_comments))


def table(settings: Mapping[str, Any], name: object) -> dict[str, Any]:
    """Return a part of the settings, which is empty if it is missing or of another type."""
    part = settings.get(name) if isinstance(name, str) else None
    return part if isinstance(part, dict) else {}
