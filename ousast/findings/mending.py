"""Tells what has become of a finding's code: where its statement lies today, and whether it was mended."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from ousast.findings.crashes import FiledCrash
from ousast.findings.write_up import surroundings
from ousast.runners.crash import Frame
from ousast.runners.harness import Origin
from ousast.runners.runner import Trial
from ousast.source import access
from ousast.source.diffs.catalog import Catalog, Snippet, Tokens, tokens_of
from ousast.source.diffs.clauses import ClauseSet
from ousast.source.facts import DRIVER_ENTRY

MOST_PIECES = 200
_KEYWORDS = {"if", "else", "for", "while", "return", "sizeof", "const", "unsigned", "char", "int", "void", "size_t"}
_REPORTED_LINE = re.compile(r"(?m)^([> ]) +\d+  (.*)$")


class Footprint(NamedTuple):
    """A copy of the code that a crash came through. It lets ousast tell a later fix from an unrelated change."""

    site: Snippet
    """The function at fault."""
    line: int
    stack: list[Snippet]
    """The product's functions on the stack."""
    history: list[Snippet]
    """The functions that allocated and freed the memory."""
    used: list[Snippet]
    """The other definitions that those functions and the harness refer to, the nearest first."""
    neighbours: list[str]
    """The names that were defined in the faulty function's file.

    If that function later disappears, none of these is mistaken for it under a new name.
    """

    @property
    def pieces(self) -> list[Snippet]:
        return list(dict.fromkeys([self.site, *self.stack, *self.history, *self.used]))

    @property
    def statement(self) -> Tokens:
        return line_tokens(self.site.code.split("\n")[self.line - self.site.first_line], self.site.file)

    def dumps(self) -> bytes:
        return zlib.compress(json.dumps(self).encode())

    @classmethod
    def loads(cls, content: bytes) -> "Footprint":
        site, line, *groups, neighbours = json.loads(zlib.decompress(content))
        stack, history, used = (list(map(Snippet._make, group)) for group in groups)
        return cls(Snippet._make(site), line, stack, history, used, neighbours)


def line_tokens(line: str, file: str) -> Tokens:
    return tokens_of(line.strip(), file)


def footprint_of(trial: Trial, catalog: Catalog, harness_code: str) -> Footprint | None:
    """Return the crash's footprint, or None if the fault lies in none of the tree's functions."""
    crash, harness = trial.crash, trial.harness
    if not (crash and crash.site and (site := catalog.function_at(crash.site.file, crash.site.line))):
        return None
    driver = harness.file.partition("/")[2] if harness.origin is Origin.TREE else None

    def is_product(piece: Snippet) -> bool:
        is_harness = piece.file != site.file and (piece.file == driver or catalog.is_test(piece.file))
        return not is_harness and piece.name != DRIVER_ENTRY

    def functions(frames: Iterable[Frame]) -> list[Snippet]:
        pieces = (catalog.function_at(frame.file, frame.line) for frame in dict.fromkeys(frames))
        return list(dict.fromkeys(piece for piece in pieces if piece and is_product(piece)))

    stack, history = functions(crash.frames), functions(crash.history)
    words = [token for piece in (site, *stack, *history) for token in piece.tokens]
    used = catalog.mentioned([*words, *tokens_of(harness_code, harness.file or crash.site.file)], MOST_PIECES)
    return Footprint(site, crash.site.line, stack, history, list(filter(is_product, used)), catalog.words_in(site.file))


class SiteChange(Protocol):
    """How the code at fault has changed since the crash was filed."""

    function: Snippet | None
    line: int | None
    """Where the faulting statement lies today, if it is still there."""

    def is_same_statement(self, site: Frame) -> bool:
        """Return whether the faulting statement now lies at `site`."""

    def is_rewritten(self) -> bool:
        """Return whether the faulting statement, or what its function does with the same variables, has changed."""

    def is_mended(self, *, reached: bool | None) -> bool:
        """Return whether the change explains why the input no longer crashes.

        `reached` says whether the input still runs the faulting statement, and is None if that is unknown.
        """


class TracedChange:
    """Compares the stored copy of the code that a crash came through with the tree as it is today."""

    def __init__(self, footprint: Footprint, catalog: Catalog, root: Path) -> None:
        self._footprint = footprint
        self._root = root
        pieces = footprint.pieces
        known = {piece.word for piece in pieces}
        rivals = known | set(footprint.neighbours)
        self._today = {old: new for old in pieces if (new := catalog.successor(old, known, rivals))}
        former_names = {new.word: old.word for old, new in self._today.items() if new.word != old.word}
        old_words = {token for piece in pieces for token in piece.tokens}
        words = [token for piece in self._today.values() for token in piece.tokens]
        added = catalog.mentioned(words, MOST_PIECES, but=old_words | former_names.keys())
        self._before = ClauseSet(pieces, {})
        self._after = ClauseSet([*self._today.values(), *added], former_names)
        self.function = self._today.get(footprint.site)
        self.line = self._find_statement()

    def is_same_statement(self, site: Frame) -> bool:
        if self.function and self.line:
            return (site.file, site.line) == (self.function.file, self.line)
        return self._after.respelled(_line_at(self._root, site)) == self._footprint.statement

    def is_rewritten(self) -> bool:
        if not self.function:
            return True
        words = {token for token in self._footprint.statement if token.isidentifier()} - _KEYWORDS

        def concerned(version: ClauseSet, function: Snippet) -> list[Tokens]:
            return [version.form(clause) for clause in version.clauses(function) if not words.isdisjoint(clause)]

        return concerned(self._before, self._footprint.site) != concerned(self._after, self.function)

    def is_mended(self, *, reached: bool | None) -> bool:
        if self.is_rewritten():
            return True
        footprint = self._footprint
        if reached:
            return self._has_changed(footprint.pieces) or self._selects_others([footprint.site])
        if self._selects_others(footprint.pieces) or self._is_cut_off() or self._demands_more():
            return False
        if reached is None:
            return self._has_changed(footprint.pieces)
        is_guarded = bool(Counter(self._after.checks()) - Counter(self._before.checks()))
        return is_guarded or self._has_changed([footprint.site, *footprint.stack, *footprint.history])

    def _find_statement(self) -> int | None:
        """Return the line at which the faulting statement is today, or None.

        If the function has several identical lines, they are matched in order, provided that their number is the same.
        """
        site, statement = self._footprint.site, self._footprint.statement

        def twins(version: ClauseSet, function: Snippet) -> list[int]:
            lines = enumerate(function.code.split("\n"), function.first_line)
            return [at for at, line in lines if version.respelled(line_tokens(line, function.file)) == statement]

        before, after = twins(self._before, site), twins(self._after, self.function) if self.function else []
        return after[before.index(self._footprint.line)] if len(after) == len(before) else None

    def _survivors(self, pieces: list[Snippet]) -> list[tuple[Snippet, Snippet]]:
        return [(old, self._today[old]) for old in pieces if old.kind == "function" and old in self._today]

    def _has_changed(self, pieces: list[Snippet]) -> bool:
        return any(self._before.effect(old) != self._after.effect(new) for old, new in self._survivors(pieces))

    def _selects_others(self, pieces: list[Snippet]) -> bool:
        """Return whether one of these functions now tests for equality with a different constant.

        A new version number in a file format is an example. It turns the old input away without mending the bug.
        """
        for old, new in self._survivors(pieces):
            before, after = self._before.selectors(old), self._after.selectors(new)
            if any(before[form] - after[form] and after[form] - before[form] for form in before.keys() & after.keys()):
                return True
        return False

    def _demands_more(self) -> bool:
        """Return whether the code now requires one more exact value of an input, and has no new bounds check.

        A new file header is an example. It turns the old input away without mending the bug.
        """
        is_pickier = bool(Counter(self._after.demands()) - Counter(self._before.demands()))
        return is_pickier and self._after.bound_count() <= self._before.bound_count()

    def _is_cut_off(self) -> bool:
        """Return whether a function on the crash's stack still exists, but the code around it no longer calls it."""
        words = (old.word for old, _ in self._survivors(self._footprint.stack))
        return any(self._before.is_mentioned(word) and not self._after.is_mentioned(word) for word in words)


class ReportedChange:
    """Compares the lines quoted in a finding's report.md with today's tree, when no `Footprint` was stored for it."""

    def __init__(self, entry: FiledCrash, report: str, catalog: Catalog, root: Path) -> None:
        self._root = root
        self._file = entry.file or ""
        quoted = _REPORTED_LINE.findall(report.partition("\n## Where\n")[2].partition("\n## ")[0])
        self._quoted = [line_tokens(text, self._file) for _, text in quoted]
        self._statement = next((line_tokens(text, self._file) for mark, text in quoted if mark == ">"), None)
        self._lines = access.own_lines(root, self._file)
        fitting = (at for at, line in enumerate(self._lines, 1) if line_tokens(line, self._file) == self._statement)
        self.line = min(fitting, key=lambda at: abs(at - (entry.line or 0)), default=None)
        self.function = catalog.function_at(self._file, self.line) if self.line else None

    def is_same_statement(self, site: Frame) -> bool:
        if self.line:
            return (site.file, site.line) == (self._file, self.line)
        return _line_at(self._root, site) == self._statement

    def is_rewritten(self) -> bool:
        if not self.line:
            return True
        quoted = _REPORTED_LINE.findall("\n".join(surroundings(self._lines, self.line)))
        return [line_tokens(text, self._file) for _, text in quoted] != self._quoted

    def is_mended(self, *, reached: bool | None) -> bool:
        return bool(reached) or self.is_rewritten()


def _line_at(root: Path, site: Frame) -> Tokens:
    return line_tokens("".join(access.own_lines(root, site.file)[site.line - 1 : site.line]), site.file)
