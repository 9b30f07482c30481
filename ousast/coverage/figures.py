"""Counts the lines and the functions that ran, for each file, for each language and in all."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ousast.coverage.product import NATIVE, ProductFile
from ousast.runners.measured import FileLines
from ousast.source.facts import Function
from ousast.source.polyglot.model import MODULE_CODE

_LISTED_FUNCTIONS = 30


class Counts(NamedTuple):
    lines: int = 0
    lines_reached: int = 0
    functions: int = 0
    functions_reached: int = 0

    @property
    def percent(self) -> float:
        return 100 * self.lines_reached / self.lines if self.lines else 0.0

    @property
    def share(self) -> str:
        """The percentage as text. It is rounded down, so that it never claims too much."""
        return "under 1%" if 0 < self.percent < 1 else f"{math.floor(self.percent)}%"


def total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


class FileCoverage(NamedTuple):
    file: str
    language: str
    counts: Counts


class FunctionCoverage(NamedTuple):
    function: Function
    lines: int
    lines_reached: int


class Coverage(NamedTuple):
    files: Sequence[FileCoverage] = ()
    never_entered: Sequence[FunctionCoverage] = ()
    """The largest functions that never ran, the largest first."""

    @classmethod
    def of(cls, measured: Iterable[tuple[ProductFile, FileLines]]) -> "Coverage":
        files, never_entered = [], list[FunctionCoverage]()
        for file, lines in measured:
            functions = [one for one in by_function(file, lines) if one.function.name != MODULE_CODE]
            missed = [one for one in functions if not one.lines_reached]
            counts = Counts(len(lines.code), len(lines.reached), len(functions), len(functions) - len(missed))
            if counts.lines:
                files.append(FileCoverage(file.path, file.language, counts))
                never_entered += missed
        return cls(sorted(files), sorted(never_entered, key=lambda one: -one.lines)[:_LISTED_FUNCTIONS])

    def counts(self, language: str | None = None) -> Counts:
        return total(file.counts for file in self.files if language in (None, file.language))

    def by_language(self) -> dict[str, Counts]:
        """Return the counts of each language, the largest first."""
        counts = {language: self.counts(language) for language in {file.language for file in self.files}}
        return dict(sorted(counts.items(), key=lambda item: (-item[1].lines, item[0])))

    def as_json(self) -> dict[str, object]:
        return {
            **self.counts()._asdict(),
            "languages": {language: counts._asdict() for language, counts in self.by_language().items()},
            "files": [{"file": one.file, "language": one.language, **one.counts._asdict()} for one in self.files],
            "never_entered": [
                {"function": function.name, "file": function.file, "line": function.first_line, "lines": lines}
                for function, lines, _ in self.never_entered
            ],
        }

    @classmethod
    def restored(cls, files: Any, never_entered: Any) -> "Coverage":
        """Rebuild a Coverage from its two fields, which JSON has turned into plain lists."""
        return cls(
            [FileCoverage(file, language, Counts(*counts)) for file, language, counts in files],
            [FunctionCoverage(Function(*function), *counts) for function, *counts in never_entered],
        )


def lines_in(function: Function, lines: Sequence[int]) -> Sequence[int]:
    """Return those of `lines` that lie in the function. `lines` must be sorted."""
    return lines[bisect_left(lines, function.first_line) : bisect_right(lines, function.last_line)]


def by_function(file: ProductFile, lines: FileLines) -> Iterator[FunctionCoverage]:
    """Yield the coverage of each of the file's functions that has code on this platform."""
    code = sorted(lines.code)
    for function in file.functions:
        if own := lines_in(function, code):
            # Loading a script runs the first line of each of its functions.
            is_defining = file.language != NATIVE and function.name != MODULE_CODE and own[0] == function.first_line
            was_entered = any(at in lines.reached for at in (own[1:] if is_defining and own[1:] else own))
            yield FunctionCoverage(function, len(own), sum(at in lines.reached for at in own) if was_entered else 0)
