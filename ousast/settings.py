"""Strict reading of the TOML files that people edit."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from ousast.errors import UsageError

T = TypeVar("T")

_KIND_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


class Table:
    """A TOML table whose complaints name the file and the key."""

    def __init__(self, values: dict[str, Any], path: Path, prefix: str = "") -> None:
        self.values = values
        self._path = path
        self._prefix = prefix

    @classmethod
    def read(cls, path: Path) -> "Table":
        try:
            return cls(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML: {error}.") from error

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self._path}: `{self._prefix}{key}` {problem}")

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                raise self.error(key, f"is not a setting. {suggestion(key, keys)}")

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if kind is float and type(value) is int:
            value = float(value)
        if value is not None and type(value) is not kind:
            raise self.error(key, f"must be {_KIND_NAMES[kind]}.")
        return value

    def require(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise self.error(key, "is missing.")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.get(key, list) or []
        if not all(isinstance(item, str) for item in items):
            raise self.error(key, "must be a list of texts in quotes.")
        return tuple(items)

    def table(self, key: str) -> "Table":
        """The table under `key`; an empty one if there is none."""
        return Table(self.get(key, dict) or {}, self._path, f"{self._prefix}{key}.")


def suggestion(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches  # Only a mistake pays for this import.

    close = get_close_matches(word, list(choices), n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(sorted(choices))}."


def toml_value(value: object) -> str:
    import json  # Most commands only read.

    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    # TOML reads JSON's values, but for the escapes of surrogates and a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
