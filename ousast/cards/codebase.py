"""Answers questions about the code that one runner covers, and remembers the answers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby, takewhile
from pathlib import Path

from ousast.cards.likeness import Likeness, Match
from ousast.errors import UsageError
from ousast.runners.runner import Runner
from ousast.source import access, tree
from ousast.source.c.guards import guards
from ousast.source.c.masking import mask
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function, Sink
from ousast.source.index import Index
from ousast.source.polyglot.files import language_of
from ousast.source.polyglot.model import MODULE_CODE, Routine
from ousast.source.ranking import Ranking
from ousast.source.tools import reading
from ousast.storage import digest

MAY_FAIL = re.compile(r"\w\[[^\]]|\.unwrap\(|\.\(\w|\bgo func\b|\.(substring|charAt)\(| [-/%] ")
"""The operations that a bad value can make fail outside C and C++, such as an index, a cast or a division."""

_MOST_IN_BASIS = 32
_TEXTS_KEPT = 256
"""The size of each cache of source texts. It is enough for the open cards, and keeps memory from growing."""
_LONGEST_LINE = 400
"""Source lines are cut to this length. Generated code has lines on which a regular expression could take minutes."""
_RISK_PER_SINK = 2

_MOST_LINES_ABOVE = 30
_C_COMMENT_MARKS = re.compile(r"/\*+|\*+/|(?<!:)//+|^\s*\*+")
_HASH_COMMENT_MARKS = re.compile(r"^\s*#+|\"{3}|'{3}")
_SENTENCE_END = re.compile(r"(?<=[a-z)][.!?])\s+(?=[A-Z@\\])")
_STRING = r""" "(?>(?:\\.|[^"\\\n])*)"? | '(?>(?:\\.|[^'\\\n])*)'? """
_LONG_STRING = r"""(?: "{3}.*?(?:"{3}|\Z) | '{3}.*?(?:'{3}|\Z) )"""
_SLASH_COMMENT_OR_STRING = re.compile(rf"(?sx) (?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) ) | `[^`]*+`? | {_STRING}")
_HASH_COMMENT_OR_STRING = re.compile(
    rf"(?sx) (?P<comment> \#[^\n]* | (?<=:\n)[ \t]*r?{_LONG_STRING} ) | {_LONG_STRING} | {_STRING}"
)
_HAVE_HASH_COMMENTS = ("python", "ruby")


def nearest_first(first: Function, neighbours: Callable[[Function], Iterable[Function]], most: int) -> list[Function]:
    """Return up to `most` functions, found breadth first from `first`. `neighbours` gives callees or callers."""
    found, seen = [first], {first}
    for function in found:
        if len(found) >= most:
            break
        found += [other for other in dict.fromkeys(neighbours(function)) if other not in seen]
        seen.update(found[len(seen) :])
    return found[:most]


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(" ".join(text.split()))


class Codebase(ABC):
    """A codebase is the part of a tree that is in one runner's language."""

    is_c: bool

    def __init__(self, runner: Runner, index: CFacts | Index, root: Path) -> None:
        self.target = target = runner.target
        self._runner = runner
        self._index = index
        self.calls = cache(index.calls)
        self.callers = cache(index.callers)
        self.definitions = cache(self._definitions)
        self.function_at = cache(self._function_at)
        self.callees = cache(self._callees)
        self.lines = cache(partial(access.lines, root))
        self.uncommented_lines = cache(self._uncommented_lines)
        self.excerpt = lru_cache(_TEXTS_KEPT)(partial(reading.excerpt, target))
        self.definition_text = lru_cache(_TEXTS_KEPT)(self._definition_text)
        self.basis = cache(self._basis)
        self.look_alikes: dict[tuple[Function, int], list[Match]] = {}
        """For the function and line of each filed bug, the code that resembles it.

        This is a cache. Without it, each new finding would repeat the search for every earlier bug.
        """

    @abstractmethod
    def covers(self, file: str) -> bool: ...

    @abstractmethod
    def is_product(self, file: str) -> bool:
        """Return whether the file is neither a test nor vendored code."""

    @abstractmethod
    def sinks(self, function: Function) -> list[Sink]:
        """Return the operations in the function that a bad value can break."""

    @abstractmethod
    def risk(self, function: Function) -> float: ...

    @abstractmethod
    def uncommented(self, file: str, text: str) -> str:
        """Return text from this file with spaces in place of its comments."""

    @abstractmethod
    def functions_around(self, file: str, line: int) -> Iterable[Function]: ...

    @abstractmethod
    def _callees(self, function: Function) -> list[Function]: ...

    @cached_property
    def product(self) -> list[Function]:
        """The functions outside tests and vendored code."""
        is_product = cache(self.is_product)
        return [one for one in self._index.functions() if is_product(one.file) and one.name != MODULE_CODE]

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness({function: [line for _, line in self.statements(function)] for function in self.product})

    def body(self, function: Function) -> list[str]:
        return self.lines(function.file)[function.first_line - 1 : function.last_line]

    def code(self, function: Function) -> str:
        return "\n".join(self.body(function))

    def statements(self, function: Function) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each of the function's lines, without comments."""
        lines = self.uncommented_lines(function.file)[function.first_line - 1 : function.last_line]
        return enumerate((line[:_LONGEST_LINE] for line in lines), function.first_line)

    def comments(self, function: Function) -> Iterator[tuple[int, str]]:
        """Yield each sentence of the comments above and inside the function, with a line number.

        The number is the comment's last line, or the function's first line for a comment above it.
        """
        whole, bare = self.lines(function.file), self.uncommented_lines(function.file)
        if len(whole) < function.last_line:
            return
        marks = _HASH_COMMENT_MARKS if language_of(function.file) in _HAVE_HASH_COMMENTS else _C_COMMENT_MARKS
        upward = range(function.first_line - 2, max(function.first_line - 2 - _MOST_LINES_ABOVE, -1), -1)
        above = sum(1 for _ in takewhile(lambda row: whole[row].strip() and not bare[row].strip(), upward))
        rows = range(function.first_line - 1 - above, function.last_line)
        for is_comment, group in groupby(rows, lambda row: whole[row] != bare[row]):
            if is_comment:
                run = list(group)
                text = " ".join(marks.sub(" ", whole[row].removeprefix(bare[row].rstrip())) for row in run)
                yield from ((max(run[-1] + 1, function.first_line), sentence) for sentence in sentences(text))

    def _definitions(self, name: str) -> list[Function]:
        return [function for function in self._index.definitions(name) if self.covers(function.file)]

    def _function_at(self, file: str, line: int) -> Function | None:
        return self._index.function_at(file, line) if self.covers(file) else None

    def _uncommented_lines(self, file: str) -> list[str]:
        return self.uncommented(file, "\n".join(self.lines(file))).split("\n")

    @cached_property
    def _names(self) -> set[str]:
        return set(self._index.names())

    def _definition_text(self, name: str) -> str:
        """Return the source that defines this function, type, macro or other name, or "" if it is unknown."""
        with suppress(UsageError):
            if name in self._names:  # Looking up an unknown name would have the whole tree checked for changes.
                return reading.read(self.target, name).partition("\n[also ")[0]
        return ""

    def _basis(self, function: Function) -> str:
        """Return a digest of the code that the function calls."""
        return digest(*map(self.code, nearest_first(function, self.callees, 1 + _MOST_IN_BASIS)[1:]))[:16]


class NativeCodebase(Codebase):
    """The tree's C and C++."""

    is_c = True

    def __init__(self, runner: Runner) -> None:
        index, source = CFacts(runner.target), runner.target.source
        super().__init__(runner, index, source)
        self.ranking = Ranking(runner.target, index, runner.sandbox)
        self.guards = lru_cache(_TEXTS_KEPT)(partial(guards, source))

    def covers(self, file: str) -> bool:
        return file.endswith(tree.C_FAMILY)

    def is_product(self, file: str) -> bool:
        return self.ranking.weight(file) == 1

    def sinks(self, function: Function) -> list[Sink]:
        return self.ranking.sinks(function)

    def risk(self, function: Function) -> float:
        return self.ranking.risk(function)

    def uncommented(self, file: str, text: str) -> str:
        return mask(text.encode()).uncommented.decode(errors="replace")

    def functions_around(self, file: str, line: int) -> Iterable[Function]:
        return filter(None, [self.function_at(file, line)])

    def _callees(self, function: Function) -> list[Function]:
        """Return the functions that this one calls, in source order.

        Of several with one name, prefer that in its file.
        """
        choices = filter(None, map(self.definitions, dict.fromkeys(call.callee for call in self.calls(function))))
        return [min(namesakes, key=lambda one: one.file != function.file) for namesakes in choices]


class LanguageCodebase(Codebase):
    """The tree's code in one language other than C and C++.

    If the runner is a command that the user has set, it is the code in all those languages.
    """

    is_c = False
    _index: Index

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner, Index(runner.target), runner.tree)
        program = self._index.program
        self._files: dict[str, dict[Function, Routine]] = {
            file: {program.function(ref): program.routine(ref) for ref in program.refs(file)}
            for file in filter(self.covers, program.product)
        }
        self.routines = {function: one for of_file in self._files.values() for function, one in of_file.items()}
        """What the parser found in each function of the product code, and in the top-level code of each file."""

    def covers(self, file: str) -> bool:
        return bool(language_of(file)) and self._runner.covers(file)

    def is_product(self, file: str) -> bool:
        return file in self._files

    def is_exported(self, function: Function) -> bool:
        return function in self.routines and self.routines[function].exported

    def sinks(self, function: Function) -> list[Sink]:
        """Return the operations that can fail at run time, and the dangerous calls.

        Each is scored like a C array index.
        """
        lines = [line for line, text in self.statements(function) for _ in MAY_FAIL.finditer(text)]
        if function in self.routines:
            lines += [hazard.line for hazard in self.routines[function].hazards]
        return [Sink(line, "index", "") for line in sorted(lines)]

    def risk(self, function: Function) -> float:
        return _RISK_PER_SINK * len(self.sinks(function))

    def uncommented(self, file: str, text: str) -> str:
        tokens = _HASH_COMMENT_OR_STRING if language_of(file) in _HAVE_HASH_COMMENTS else _SLASH_COMMENT_OR_STRING
        return tokens.sub(lambda token: re.sub(".", " ", token[0]) if token["comment"] else token[0], text)

    def functions_around(self, file: str, line: int) -> Iterable[Function]:
        return (one for one in self._files.get(file, ()) if one.first_line <= line <= one.last_line)

    def _callees(self, function: Function) -> list[Function]:
        return [callee for callee in self._index.callees(function) if callee in self.routines]
