"""The tree as the dealer asks about it, with the answers remembered."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial

from ousast.cards.frontier import functions_behind
from ousast.cards.likeness import Likeness, Match
from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import access, reading
from ousast.source.facts import Function
from ousast.source.guards import guards
from ousast.source.masking import mask
from ousast.source.ranking import Ranking
from ousast.source.survey import Survey
from ousast.storage import digest
from ousast.workspace import Target

_MOST_IN_BASIS = 32
_TEXTS_KEPT = 256
"""Of each kind: enough for the open cards, so that memory does not grow with those that were closed."""
_LONGEST_LINE = 400
"""Generated code has lines on which a pattern could take minutes."""


class Codebase:
    def __init__(self, target: Target, sandbox: Sandbox) -> None:
        self.target = target
        self.index = Survey(target)
        self.ranking = Ranking(target, self.index, sandbox)
        self.calls = cache(self.index.calls)
        self.callers = cache(self.index.callers)
        self.definitions = cache(self.index.definitions)
        self.function_at = cache(self.index.function_at)
        self.lines = cache(partial(access.lines, target.source))
        self.bare_lines = cache(self._bare_lines)
        """Without comments."""
        self.callees = cache(self._callees)
        self.guards = lru_cache(_TEXTS_KEPT)(partial(guards, target.source))
        self.excerpt = lru_cache(_TEXTS_KEPT)(partial(reading.excerpt, target))
        self.definition = lru_cache(_TEXTS_KEPT)(self._definition)
        """The text for a name of any kind; empty if there is none."""
        self.basis = cache(self._basis)
        self.look_alikes: dict[tuple[Function, int], list[Match]] = {}
        """Of each bug's line. Every new finding has the cards of all the earlier ones dealt again."""

    @cached_property
    def product(self) -> list[Function]:
        """The functions outside tests and vendored code."""
        file_weight = cache(self.ranking.weight)
        return [function for function in self.index.functions() if file_weight(function.file) == 1]

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness({function: [line for _, line in self.statements(function)] for function in self.product})

    @cached_property
    def _names(self) -> set[str]:
        """Looking up any other would have the whole tree checked for changes."""
        return set(self.index.names())

    def code(self, function: Function) -> str:
        return "\n".join(self.lines(function.file)[function.first_line - 1 : function.last_line])

    def statements(self, function: Function) -> Iterator[tuple[int, str]]:
        """Its lines with their numbers, and without comments."""
        lines = self.bare_lines(function.file)[function.first_line - 1 : function.last_line]
        return enumerate((line[:_LONGEST_LINE] for line in lines), function.first_line)

    def _bare_lines(self, file: str) -> list[str]:
        return mask("\n".join(self.lines(file)).encode()).uncommented.decode(errors="replace").split("\n")

    def _definition(self, name: str) -> str:
        with suppress(UsageError):
            if name in self._names:
                return reading.read(self.target, name).partition("\n[also ")[0]
        return ""

    def _callees(self, function: Function) -> list[Function]:
        """In source order. Of several with one name, that in the caller's own file is meant."""
        choices = filter(None, map(self.definitions, dict.fromkeys(call.callee for call in self.calls(function))))
        return [min(namesakes, key=lambda one: one.file != function.file) for namesakes in choices]

    def _basis(self, function: Function) -> str:
        return digest(*map(self.code, functions_behind(function, self.callees, 1 + _MOST_IN_BASIS)[1:]))[:16]
