"""Code as clauses, which are its statements and the parts of its conditions, and what each of them decides.

A selector compares for equality, as with a version or a magic number: it decides which inputs come this way at
all. A bound compares by size, as a guard against an overflow does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from ousast.source.catalog import Piece, Tokens, is_literal

_ENDS = {";", "{", "}", "&&", "||", "and", "or", "?"}
_ORDERING = {"<", ">", "<=", ">="}
_EQUALITY = re.compile(r"[=!]==?|case|\w*cmp|(?i:starts_?with|has_?prefix|equals)")
_TESTING = {"if", "elif", "unless", "while", "assert", "!", "not"}
_BEFORE_A_CONDITION = {*_TESTING, "return"}
_NOTHING = {"0", "NULL", "nullptr", "'\\0'", "None", "null", "undefined", "nil", '""', "''"}
_BLANK = "_"


def clauses_of(tokens: Tokens) -> list[Tokens]:
    """A string that stands alone is documentation, and is left out."""
    runs = groupby(tokens, key=lambda token: token in _ENDS or token.isspace())
    clauses = (tuple(run) for is_end, run in runs if not is_end)
    return [clause for clause in clauses if clause[1:] or clause[0][0] not in "\"'"]


def is_bound(clause: Tokens) -> bool:
    return not _ORDERING.isdisjoint(clause)


def is_selector(clause: Tokens) -> bool:
    return not is_bound(clause) and any(map(_EQUALITY.fullmatch, clause))


class ClauseSet:
    """Some definitions at one time, with names spelled as `spelling` says."""

    def __init__(self, pieces: Iterable[Piece], spelling: Mapping[str, str]) -> None:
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
        """Whether another definition than its own has that word."""
        others = (piece for piece in self._tokens if self._spelling.get(piece.word, piece.word) != word)
        return any(word in self._tokens[piece] for piece in others)

    def clauses(self, piece: Piece) -> list[Tokens]:
        return clauses_of(self._tokens[piece])

    def form(self, clause: Tokens) -> Tokens:
        """The clause, less the constants that it selects by."""
        compared = self._compared(clause)
        return tuple(_BLANK if at in compared else token for at, token in enumerate(clause))

    def effect(self, piece: Piece) -> list[Tokens]:
        """What a function does with the inputs that it selects. It changes with the macros and types that it uses."""
        clauses = self.clauses(piece)
        return [self._spelled_out(self.form(one), clauses) for one in clauses]

    def checks(self) -> Iterator[Tokens]:
        for piece in self._functions():
            for clause, effect in zip(self.clauses(piece), self.effect(piece), strict=True):
                if is_bound(clause) or is_selector(clause) or not _TESTING.isdisjoint(clause):
                    yield effect

    def bound_count(self) -> int:
        return sum(is_bound(clause) for piece in self._functions() for clause in self.clauses(piece))

    def demands(self) -> Iterator[Tokens]:
        """Yield the forms of the selectors that ask for a particular value. A test for nothing at all is a guard."""
        for piece in self._functions():
            for clause in self.clauses(piece):
                if any(_is_particular(clause, at) for at in self._compared(clause)):
                    yield self.form(clause)

    def selectors(self, piece: Piece) -> dict[Tokens, set[Tokens]]:
        """For each form of selector in a function, the ways in which it is filled in."""
        clauses = self.clauses(piece)
        constants = [one for one in clauses if one[-2:-1] == ("=",) and is_literal(one[-1]) and one[-1] != "0"]
        found = defaultdict(set)
        for clause in filter(is_selector, clauses):
            local = (token for one in constants if set(one[-3:-2]) & set(clause) for token in one)
            values = self._with_meanings([clause[at] for at in self._compared(clause)])
            found[self.form(clause)].add((*clause, *local, *values))
        return found

    def _compared(self, clause: Tokens) -> list[int]:
        """Where a selector's constants stand. The arguments of a call whose result it compares are none of them."""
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

    def _functions(self) -> list[Piece]:
        return [piece for piece in self._tokens if piece.kind == "function"]

    def _spelled_out(self, clause: Tokens, function: list[Tokens]) -> Tokens:
        """A bound also depends on how the function declares and sets what it compares."""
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
        seen = set()
        for token in tokens:
            if token in self._meanings and token not in seen:
                seen.add(token)
                tokens += self._meanings[token]
        return tuple(tokens)


def _is_particular(clause: Tokens, at: int) -> bool:
    """Return whether the constant there is a value to match, and neither an index nor a mark of nothing or failure."""
    return clause[at] not in _NOTHING and clause[at - 1] not in ("[", "-", "+")


def _own_tokens(piece: Piece) -> Tokens:
    """The constants of an enumeration may share a line."""
    tokens = piece.tokens
    if piece.kind != "constant" or piece.word not in tokens:
        return tokens
    tokens = tokens[tokens.index(piece.word) :]
    return tokens[: next((at for at, token in enumerate(tokens) if token in (",", "}")), None)]
