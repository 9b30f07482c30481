"""Reads examples from a user's file of labelled code: JSON lines, or a table as a spreadsheet saves it."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from ousast import intake
from ousast.errors import UsageError
from ousast.learn.examples import Example, Excerpt, Source, short_name
from ousast.settings.table import nearest
from ousast.source.caps import clip
from ousast.source.privacy.secrets import holds_private_key
from ousast.weaknesses import family_of

_REQUIRED = ("repository", "code", "label")
_COLUMNS = (*_REQUIRED, "family", "cwe", "line")
_ALIASES = {"repo": "repository", "kind": "family", "cwe_id": "cwe", "cwe-id": "cwe", "cwe id": "cwe"}
_LABELS = {
    **dict.fromkeys(("flawed", "vulnerable", "true", "yes", "1"), True),
    **dict.fromkeys(("safe", "fixed", "false", "no", "0"), False),
}
_HEADER_WITHIN_LINES = 20
_MOST_COLUMNS_COMPARED = 200

_Row = tuple[int, Mapping[str, object]]


class _Mistake(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def from_file(path: Path) -> list[Example]:
    """Return an example for each row, or raise UsageError if any row has a mistake."""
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
    content = intake.read_bytes(path, intake.LABELS)
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return intake.as_text(content, path, "utf-16" if is_wide else "utf-8-sig")


def _json_lines(text: str) -> Iterator[_Row]:
    for line, record in enumerate(text.split("\n"), 1):
        if not record.strip():
            continue
        try:
            fields = intake.parse_json(record)
        except intake.Malformed as error:
            raise _Mistake(line, f"this {error}. Put one whole object on each line.") from error
        if not isinstance(fields, dict):
            raise _Mistake(line, "this is not a JSON object. Put one on each line.")
        _check_names(line, columns := [*map(_column, fields)])
        yield line, dict(zip(columns, fields.values(), strict=True))


def _table(text: str) -> Iterator[_Row]:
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
    """Find the header, and return its line number, its delimiter and its columns. A title may stand above it."""
    almost = None
    for line, text in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in ",;\t|":
            columns = [*map(_column, text.split(delimiter))]
            if set(_REQUIRED) <= set(columns):
                _check_names(line, columns)
                return line, delimiter, columns
            if len(set(_REQUIRED) - set(columns)) == 1:
                almost = almost or (line, columns)
    if almost:
        _check_names(*almost)
    raise _Mistake(1, f"there is neither a JSON object nor a header with the columns {', '.join(_REQUIRED)}.")


def _check_names(line: int, columns: list[str]) -> None:
    """Raise an error if a column is repeated, misspelt or missing.

    Unknown columns are otherwise ignored, so a misspelt one would go unnoticed.
    """
    if twice := next((name for name, count in Counter(columns).items() if name and count > 1), None):
        raise _Mistake(line, f"two columns are named `{clip(twice, 40)}`.")
    lacking = tuple(name for name in _COLUMNS if name not in columns)
    for name in columns[:_MOST_COLUMNS_COMPARED]:
        if name not in _COLUMNS and (meant := _meant(name, lacking)):
            raise _Mistake(line, f"`{clip(name, 40)}` is not a column. Did you mean `{meant}`? If not, remove it.")
    if missing := next((name for name in _REQUIRED if name in lacking), None):
        raise _Mistake(line, f"`{missing}` is missing.")


@lru_cache(_MOST_COLUMNS_COMPARED)
def _meant(name: str, lacking: tuple[str, ...]) -> str | None:
    """Return the column of which this name is a typo. A different word, such as `link` beside `line`, is no typo."""
    return next((column for column in lacking if sorted(column) == sorted(name)), None) or nearest(name, lacking, 0.8)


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
        # The threshold is just high enough that `safe` is never suggested for `unsafe`.
        close = nearest(label, _LABELS, 0.81)
        hint = f"Did you mean `{close}`?" if close else "Write flawed or safe."
        raise _Mistake(line, f"`label` is `{clip(label, 40)}`. {hint}")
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
    """Strip a zero fraction from a cell, since spreadsheets and data frames write 1 as 1.0."""
    return re.sub(r"[.,]0+$", "", cell.strip().lower())
