"""Reads the TOML files that people edit, strictly and with helpful errors."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ousast import intake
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
_LARGEST_INTEGER = 2**63 - 1
_LONGEST_WORD = 100
# The parser's time and memory grow with the square of the number of parts in a key.
_ENDLESS_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|"(?>(?:[^"\\\n]|\\.)*)"|'[^'\n]*+')[ \t]*+){{{intake.DEEPEST}}}"""


class Table:
    """A TOML table whose error messages name the file and the key."""

    def __init__(self, values: dict[str, Any], path: Path, prefix: str = "", top_keys: Collection[str] = ()) -> None:
        self.values = values
        self._path = path
        self._prefix = prefix
        self._top_keys = top_keys

    @classmethod
    def read(cls, path: Path) -> "Table":
        return cls.parse(intake.as_text(intake.read_bytes(path, intake.SETTINGS), path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> "Table":
        if all(line.startswith("#") or not line for line in text.split("\n")):
            return cls({}, path)
        import tomllib  # Most target.toml files are comments alone, and every probe reads one.

        too_deep = UsageError(f"{path} {intake.TOO_DEEP}.")
        if text.count(".") >= intake.DEEPEST and re.search(_ENDLESS_KEY, text):
            raise too_deep
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}.{_likely_cause(text, str(error))}") from error
        except ValueError as error:
            raise UsageError(f"{path} holds a number of thousands of digits.") from error
        except RecursionError:
            raise too_deep from None
        if intake.is_too_deep(values):
            raise too_deep
        return cls(values, path)

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self._path}: `{self._prefix}{key[:_LONGEST_WORD]}` {problem}")

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Add the file's name and `key` to any UsageError that the block raises.

        This lets a setting be checked by the same code as a command-line option.
        """
        try:
            yield
        except UsageError as error:
            if str(error).startswith(f"{self._path}:"):
                raise
            raise self.error(key, f"cannot be used. {error}") from error

    def allow(self, keys: Collection[str]) -> None:
        """Raise UsageError if the table has a key that is not among `keys`."""
        if not self._prefix:
            self._top_keys = keys
        for key in self.values:
            if key not in keys:
                move = "Move it above the first [table]." if key in self._top_keys else ""
                raise self.error(key, f"is not a setting. {move or suggestion(key, keys)}")

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if type(value) is int and abs(value) > _LARGEST_INTEGER:
            raise self.error(key, "is too large a number.")
        if kind is float and type(value) is int:
            value = float(value)
        if value is not None and type(value) is not kind:
            unquoted = ", without quotes" if type(value) is str and kind in (int, float, bool) else ""
            raise self.error(key, f"must be {_KIND_NAMES[kind]}{unquoted}.")
        if any(type(text) is str and "\0" in text for text in (value if type(value) is list else [value])):
            raise self.error(key, "holds a NUL character.")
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
        """Return the table under `key`, or an empty table if there is none."""
        return Table(self.get(key, dict) or {}, self._path, f"{self._prefix}{key}.", self._top_keys)

    def tables(self, key: str) -> list["Table"]:
        """Return the tables that are headed `[[key]]`. Error messages number them from 1."""
        items = self.values.get(key, [])
        if type(items) is not list or not all(type(item) is dict for item in items):
            raise self.error(key, f"must be tables that are each headed [[{key}]].")
        prefixes = (f"{self._prefix}{key}[{number}]." for number in range(1, len(items) + 1))
        return [Table(item, self._path, prefix, self._top_keys) for item, prefix in zip(items, prefixes, strict=True)]

    def over(self, lower: "Table") -> "Table":
        """Return this table, with the keys that it lacks filled in from `lower`.

        Inner tables are merged the same way.
        """
        inner = (key for key, value in self.values.items() if type(value) is type(lower.values.get(key)) is dict)
        merged = {key: self.table(key).over(lower.table(key)).values for key in inner}
        return Table(lower.values | self.values | merged, self._path, self._prefix, self._top_keys)


def _likely_cause(text: str, complaint: str) -> str:
    """Return a hint about a TOML syntax error.

    The hint never repeats the faulty line, which may hold a pasted API key.
    """
    from unicodedata import name  # Only a mistake pays for this import.

    if not (place := re.search(r"line (\d+), column (\d+)\)$", complaint)):
        found = ""
    else:
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if found.startswith("```"):
        return " Remove the fence of Markdown."
    if not found[:1].isascii():
        return f" There is a {name(found[0], 'strange character').lower()} there. Type it again in plain ASCII."
    if complaint.startswith(("Invalid value", "Expected newline")):
        return ' Put text in quotes, as in "20m", and write a number with no unit or comma, as in 2.5.'
    return ""


def nearest(word: str, choices: Collection[str], likeness: float = 0.6) -> str | None:
    from difflib import get_close_matches  # Only a mistake pays for these imports.
    from unicodedata import normalize

    by_plain = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(normalize("NFKC", word[:_LONGEST_WORD]).casefold(), by_plain, 1, likeness)
    return by_plain[close[0]] if close else None


def suggestion(word: str, choices: Collection[str]) -> str:
    close = nearest(word, choices)
    return f"Did you mean `{close}`?" if close else f"Choose from: {', '.join(sorted(choices))}."


def toml_lines(table: Mapping[str, object]) -> list[str]:
    """Return a line of TOML for each key whose value is not None. The keys must not need quotes."""
    return [f"{key} = {_toml_value(value)}" for key, value in table.items() if value is not None]


def _toml_value(value: object) -> str:
    import json  # Most commands only read settings, and need no json.

    if isinstance(value, Mapping):
        return "{ " + ", ".join(toml_lines(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    # JSON's values are valid TOML, except for escaped surrogates and an unescaped DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
