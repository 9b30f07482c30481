"""Answers questions about a tree's definitions and calls, in every language."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ousast.source.c.reader import CFacts
from ousast.source.facts import Call, File, Function, Place, split_line
from ousast.source.polyglot.reader import PolyglotFacts
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.source.polyglot.program import Program


class Index:
    """Answers questions about all of a tree's code, by asking one reader for C and C++ and one for the rest.

    The readers share a database, and C and C++ come first in every list. Code that cares only about C and C++ opens a
    `CFacts` instead, so that no other language is parsed.
    """

    def __init__(self, target: Target) -> None:
        self.c = CFacts(target)
        self.polyglot = PolyglotFacts(target, self.c.database)

    @property
    def program(self) -> "Program":
        """The object that follows calls and data flow across files, in every language but C and C++."""
        return self.polyglot.program

    def refresh(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Bring the index up to date with the tree. This raises Cancelled soon after `stopping` returns true."""
        self.c.refresh(stopping)
        self.polyglot.refresh(stopping)

    def refresh_for(self, *files: str) -> None:
        """Bring the index up to date for these files. This is cheap if the files have not changed."""
        self.c.refresh_for(*files)
        self.polyglot.refresh_for(*files)

    def close(self) -> None:
        self.c.close()

    def files(self) -> list[File]:
        return self.c.files() + self.polyglot.files()

    def functions(self) -> list[Function]:
        return self.c.functions() + self.polyglot.functions()

    def definitions(self, name: str) -> list[Function]:
        """Return the functions that have this name, or whose qualified name ends in it."""
        return self.c.definitions(name) + self.polyglot.definitions(name)

    def places(self, name: str) -> list[Place]:
        """Return every definition of a name. If none is indexed, or its file has changed, refresh the index first."""
        in_c = self.c.places(name)
        return in_c + self.polyglot.places(name, may_parse=not in_c)

    def places_in(self, file: str) -> list[Place]:
        return self._reader_of(file).places_in(file)

    def functions_meant(self, ref: str) -> list[Function]:
        """Return the functions that `ref` stands for, which is a name or FILE:LINE."""
        file, line = split_line(ref)
        return [*filter(None, [self.function_at(file, line)])] if line else self.definitions(ref)

    def names(self) -> list[str]:
        """Return every name that the tree defines, without its class or namespace."""
        return sorted({*self.c.names(), *self.polyglot.names()})

    def function_at(self, file: str, line: int) -> Function | None:
        return self._reader_of(file).function_at(file, line)

    def calls(self, function: Function) -> list[Call]:
        """Return the calls that the function makes, in source order."""
        return self._reader_of(function.file).calls(function)

    def callees(self, function: Function) -> list[Function]:
        """Return the functions of the tree that this function may call."""
        return self._reader_of(function.file).callees(function)

    def callers(self, function: Function) -> list[Call]:
        """Return the calls that may reach this function."""
        return self._reader_of(function.file).callers(function)

    def callers_of_deleted(self, file: str, name: str) -> list[Function]:
        """Return the functions that still call the deleted function `name`, if no other definition replaces it."""
        return self._reader_of(file).callers_of_deleted(file, name)

    def all_calls(self) -> list[Call]:
        return self.c.all_calls() + self.polyglot.all_calls()

    def _reader_of(self, file: str) -> CFacts | PolyglotFacts:
        return self.polyglot if self.polyglot.reads(file) else self.c
