"""Examples from a file of the user's: JSON lines, or a table as a spreadsheet saves it."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ousast.errors import UsageError
from ousast.review.learn.examples import Example, Source
from ousast.review.learn.excerpts import Excerpt
from ousast.review.learn.families import family_of
from ousast.review.learn.repositories import short_name
from ousast.source.access import holds_private_key
from ousast.source.caps import clip

LARGEST_FILE_MB = 16

_REQUIRED = ("repository", "code", "label")
_ALIASES = {"repo": "repository", "kind": "family"}
_LABELS = {
    **dict.fromkeys(("flawed", "vulnerable", "true", "yes", "1"), True),
    **dict.fromkeys(("safe", "fixed", "false", "no", "0"), False),
}
_HEADER_WITHIN_LINES = 20

Row = tuple[int, Mapping[str, object]]


class _Mistake(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def from_file(path: Path) -> list[Example]:
    """All of its rows, or none."""
    try:
        text = _read(path)
        rows = _json_lines(text) if re.match(r"\s*(\{|\[\s*\{)", text) else _table(text)
        examples = [_example(line, fields, path) for line, fields in rows]
    except _Mistake as mistake:
        raise UsageError(f"{path}, {mistake}") from None
    if not examples:
        raise UsageError(f"{path} holds no examples.")
    return examples


def _read(path: Path) -> str:
    limit = LARGEST_FILE_MB * 1_000_000
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > limit:
        raise UsageError(f"{path} is over {LARGEST_FILE_MB} MB. Split it, and add the parts.")
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _Mistake(line, "this is not UTF-8. Save the file as CSV or JSON lines in UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)


def _json_lines(text: str) -> Iterator[Row]:
    for line, record in enumerate(text.split("\n"), 1):
        if not record.strip():
            continue
        try:
            fields = json.loads(record)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large"
            raise _Mistake(line, f"this is not JSON ({cause}). Put one whole object on each line.") from error
        if not isinstance(fields, dict):
            raise _Mistake(line, "this is not a JSON object. Put one on each line.")
        yield line, {_column(name): value for name, value in fields.items()}


def _table(text: str) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    header_line, delimiter, columns = _header(lines)
    csv.field_size_limit(len(text) + 1)
    reader, line = csv.reader(lines[header_line:], delimiter=delimiter, strict=True), header_line + 1
    try:
        for cells in reader:
            if "".join(cells[len(columns) :]).strip():
                raise _Mistake(line, f"there are more cells than columns. Put quotes around any with `{delimiter}`.")
            if "".join(cells).strip():
                yield line, dict(zip(columns, cells, strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _Mistake(line, f"the quotes of this row do not pair up ({error}).") from error


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its columns. A title may stand above it."""
    for line, text in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in ",;\t|":
            columns = [*map(_column, text.split(delimiter))]
            if set(_REQUIRED) <= set(columns):
                if twice := next((name for name in columns if name and columns.count(name) > 1), None):
                    raise _Mistake(line, f"two columns are named `{clip(twice, 40)}`.")
                return line, delimiter, columns
    raise _Mistake(1, f"there is neither a JSON object nor a header with the columns {', '.join(_REQUIRED)}.")


def _column(name: str) -> str:
    plain = name.strip().strip('"').strip().lower()
    return _ALIASES.get(plain, plain)


def _example(line: int, fields: Mapping[str, object], path: Path) -> Example:
    def cell(name: str) -> str:
        value = fields.get(name)
        if isinstance(value, list | dict):
            raise _Mistake(line, f"`{name}` must be a single value.")
        text = "" if value is None else str(value)
        if name in _REQUIRED and not text.strip():
            raise _Mistake(line, f"`{name}` is missing.")
        return text

    code, label, marked = cell("code"), _whole(cell("label")), _whole(cell("line"))
    if label not in _LABELS:
        raise _Mistake(line, f"`label` is `{clip(label, 40)}`. Write flawed or safe.")
    length = code.rstrip().count("\n") + 1
    if marked and not (re.fullmatch(r"\d{1,9}", marked) and 1 <= int(marked) <= length):
        raise _Mistake(line, f"`line` is `{clip(marked, 40)}`, but counts within `code`, from 1 to {length}.")
    if holds_private_key(code.encode(errors="replace")):
        raise _Mistake(line, "`code` holds a private key, which would be sent to a model.")
    return Example(
        clip(short_name(cell("repository")), 100),
        family_of(cell("family"), cell("cwe")),
        _LABELS[label],
        Source.IMPORT,
        Excerpt.of(code, int(marked) - 1 if marked else None),
        clip(f"{path.name}:{line}", 200),
    )


def _whole(cell: str) -> str:
    """Spreadsheets and data frames write 1 as 1.0."""
    return re.sub(r"[.,]0+$", "", cell.strip().lower())
