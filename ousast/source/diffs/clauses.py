"""Splits code into clauses, which are its statements and the parts of its conditions, and classifies them.

A "selector" is a clause that compares for equality, as with a version or a magic number: it decides which inputs reach
the code at all. A "bound" is a clause that compares by size, as a guard against an overflow does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from ousast.source.diffs.catalog import Snippet, Tokens, is_literal

_ENDS = {";", "{", "}", "&&", "||", "and", "or", "?"}
_ORDERING = {"<", ">", "<=", ">="}
_EQUALITY = re.compile(r"[=!]==?|case|\w*cmp|(?i:starts_?with|has_?prefix|equals)")
_TESTING = {"if", "elif", "unless", "while", "assert", "!", "not"}
_BEFORE_A_CONDITION = {*_TESTING, "return"}
_NOTHING = {"0", "NULL", "nullptr", "'\\0'", "None", "null", "undefined", "nil", '""', "''"}
_BLANK = "_"


def clauses_of(tokens: Tokens) -> list[Tokens]:
    """Split tokens into clauses. A string that stands alone is documentation, and is left out."""
    runs = groupby(tokens, key=lambda token: token in _ENDS or token.isspace())
    clauses = (tuple(run) for is_end, run in runs if not is_end)
    return [clause for clause in clauses if clause[1:] or clause[0][0] not in "\"'"]


def is_bound(clause: Tokens) -> bool:
    return not _ORDERING.isdisjoint(clause)


def is_selector(clause: Tokens) -> bool:
    return not is_bound(clause) and any(map(_EQUALITY.fullmatch, clause))


class ClauseSet:
    """The clauses of some definitions at one time. `spelling` maps names to the names under which they are compared."""

    def __init__(self, pieces: Iterable[Snippet], spelling: Mapping[str, str]) -> None:
        self._spelling = spelling
        self._tokens = {piece: self.respelled(_own_tokens(piece)) for piece in pieces}
        self._meanings: dict[str, Tokens] = defaultdict(tuple)
        self._constants: set[str] = set()
        for piece in sorted(self._tokens, key=self._tokens.__getitem__):
            word = spelling.get(piece.word, piece.word)
            if piece.kind != "function":
                self._meanings[word] += self._tokens[piece]
            if piece.kind not in ("function", "type"):
                self._constants.add(word)

    def respelled(self, tokens: Tokens) -> Tokens:
        return tuple(self._spelling.get(token, token) for token in tokens)

    def is_mentioned(self, word: str) -> bool:
        """Return whether any definition, other than that of the word itself, uses this word."""
        others = (piece for piece in self._tokens if self._spelling.get(piece.word, piece.word) != word)
        return any(word in self._tokens[piece] for piece in others)

    def clauses(self, piece: Snippet) -> list[Tokens]:
        return clauses_of(self._tokens[piece])

    def form(self, clause: Tokens) -> Tokens:
        """Return the clause with a blank in place of each constant that it selects by."""
        compared = self._compared(clause)
        return tuple(_BLANK if at in compared else token for at, token in enumerate(clause))

    def effect(self, piece: Snippet) -> list[Tokens]:
        """Return a function's clauses without their selected constants, and with its macros and types spelled out.

        The result stands for what the function does with its inputs, whichever inputs it selects.
        """
        clauses = self.clauses(piece)
        return [self._spelled_out(self.form(one), clauses) for one in clauses]

    def checks(self) -> Iterator[Tokens]:
        """Yield the effect of every clause that tests something."""
        for piece in self._functions():
            for clause, effect in zip(self.clauses(piece), self.effect(piece), strict=True):
                if is_bound(clause) or is_selector(clause) or not _TESTING.isdisjoint(clause):
                    yield effect

    def bound_count(self) -> int:
        return sum(is_bound(clause) for piece in self._functions() for clause in self.clauses(piece))

    def demands(self) -> Iterator[Tokens]:
        """Yield the form of each selector that asks for a particular value. A test for null or zero does not count."""
        for piece in self._functions():
            for clause in self.clauses(piece):
                if any(_is_particular(clause, at) for at in self._compared(clause)):
                    yield self.form(clause)

    def selectors(self, piece: Snippet) -> dict[Tokens, set[Tokens]]:
        """Map each form of selector in a function to the clauses of that form, with the values of their constants."""
        clauses = self.clauses(piece)
        constants = [one for one in clauses if one[-2:-1] == ("=",) and is_literal(one[-1]) and one[-1] != "0"]
        found = defaultdict(set)
        for clause in filter(is_selector, clauses):
            local = (token for one in constants if set(one[-3:-2]) & set(clause) for token in one)
            values = self._with_meanings([clause[at] for at in self._compared(clause)])
            found[self.form(clause)].add((*clause, *local, *values))
        return found

    def _compared(self, clause: Tokens) -> list[int]:
        """Return the positions of a selector's constants. The arguments of a call within it do not count."""
        found: list[int] = []
        calls: list[bool] = []
        for at, token in enumerate(clause if is_selector(clause) else ()):
            if token == "(":
                name = clause[at - 1] if at else ""
                calls.append(name.isidentifier() and name not in _BEFORE_A_CONDITION and not _EQUALITY.fullmatch(name))
            elif token == ")":
                calls = calls[:-1]
            elif (is_literal(token) or token in self._constants) and not any(calls):
                found.append(at)
        return found

    def _functions(self) -> list[Snippet]:
        return [piece for piece in self._tokens if piece.kind == "function"]

    def _spelled_out(self, clause: Tokens, function: list[Tokens]) -> Tokens:
        """Return the clause with the definitions that it uses. A bound also gets the clauses that set its variables."""
        words = (
            [token for token in clause if token.isidentifier() and token not in _TESTING] if is_bound(clause) else []
        )
        origins = [
            other
            for word in words
            for rank, other in enumerate(one for one in function if word in one)
            if rank == 0 or word in other[: other.index("=") if "=" in other else 0]
        ]
        return self._with_meanings([*clause, *(token for other in origins for token in self.form(other))])

    def _with_meanings(self, tokens: list[str]) -> Tokens:
        """Return the tokens, followed by the code of each macro, constant or type that they lead to."""
        seen = set()
        for token in tokens:
            if token in self._meanings and token not in seen:
                seen.add(token)
                tokens += self._meanings[token]
        return tuple(tokens)


def _is_particular(clause: Tokens, at: int) -> bool:
    """Return whether the constant at `at` is a value to match, rather than an index, a null or an error code."""
    return clause[at] not in _NOTHING and clause[at - 1] not in ("[", "-", "+")


def _own_tokens(piece: Snippet) -> Tokens:
    """Return a definition's tokens, without those of the other enumeration constants that share its line."""
    tokens = piece.tokens
    if piece.kind != "constant" or piece.word not in tokens:
        return tokens
    tokens = tokens[tokens.index(piece.word) :]
    return tokens[: next((at for at, token in enumerate(tokens) if token in (",", "}")), None)]
